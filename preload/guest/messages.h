// Where the library's messages go: FARHEAP_LOG, or the program's standard error.
#pragma once

namespace farheap::messages {

// Before any thread of ours starts. `log_file` is empty for standard error, and must last.
void configure(const char* log_file);

// Whether the calling thread has our descriptor table, in which 2 is not standard error.
void mark_own_table();
// The same, for the thread that has just made that table.
void begin_own_table();

// On the control thread: a descriptor for the log file that outlasts setuid and chroot, or -1.
int open_log();
void use_log(int descriptor);

}  // namespace farheap::messages
