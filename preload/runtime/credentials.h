// Carries a change of user or group from the program's thread to ours, so that none of them stays
// privileged. One change at a time.
#pragma once

namespace farheap::credentials {

// On the thread that has changed.
void record();

// On each of ours. Does what it may, and leaves the rest.
void follow();

}  // namespace farheap::credentials
