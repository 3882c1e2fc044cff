// A plugin that is all data.
char static_array[128 << 20];
