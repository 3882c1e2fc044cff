// Linked statically, or with the section that marks a Go program.
#ifdef LIKE_GO
__attribute__((used, section(".go.buildinfo"))) static char build_info[] = "\xff Go buildinf:";
#endif

int main(void) { return 3; }
