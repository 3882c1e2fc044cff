// A paging process's whole connection to far memory: the PageStore and the sessions behind it.
//
// Two threads share it, and one descriptor table. The pager's thread drives the store and never blocks.
// The control thread does all that may block or load a library: name lookup, connecting, granting,
// resuming. They share no lock that either holds while it blocks. `Remote` starts no thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/fingerprint.h"
#include "core/base/status.h"
#include "core/settings/settings.h"
#include "core/stats/counters.h"
#include "core/store/page_store.h"

namespace farheap {

struct RemoteOptions {
  const Settings* settings = nullptr;
  const FingerprintKey* fingerprint_key = nullptr;
  RemoteCounters* counters = nullptr;
  std::string command_path;  // The `farheap` command, which runs the private node.
  std::string client_name;   // What nodes call this process in their messages.
};

class Remote {
 public:
  // On the control thread. Reads the key file; connects to nothing.
  static Result<std::unique_ptr<Remote>> create(const RemoteOptions& options);
  virtual ~Remote() = default;

  // The pager's thread. To sleep: if `arm` returns true, wait for `data_descriptor` to be readable or
  // for the store's `next_deadline`; then poll the store. The descriptor stays the same.
  virtual PageStore& store() = 0;
  virtual bool arm() = 0;
  virtual int data_descriptor() const = 0;

  // The control thread, as is all that follows. Call `control_step` when `control_descriptor` is
  // readable, and at the time that it last returned.
  virtual int control_descriptor() const = 0;
  virtual Instant control_step() = 0;

  // Acquires now what setuid, chroot or unshare would put out of reach: libraries, addresses, sessions,
  // the private node, the spill file. A failure shows later, as a lack of room.
  virtual void acquire() = 0;

  // Tells the nodes that the process is about to exit or exec, so that its sessions end as soon as its
  // connections close. Paging goes on. False takes it back, after a failed exec.
  virtual void set_leaving(bool leaving) = 0;

  // Freezes the slots in use, and opens the child's sessions with references to every slab. The pager's
  // thread is stopped with none of its transfers unfinished, and stays so until the fork is over. The
  // result is the descriptors that the child needs; the caller closes them here once they are sent.
  virtual Result<std::vector<int>> prepare_fork() = 0;

  // In the parent, after a `prepare_fork` that succeeded, whether or not a child was made.
  virtual void resume_in_parent() = 0;

  // In the child, on its new control thread, before its pager runs. Every descriptor number from the
  // parent is void here, and must be forgotten without being closed; `descriptors` stand for those of
  // `prepare_fork`, in order. The child may lack the privileges, root directory and network of its parent.
  virtual Status resume_in_child(std::vector<int> descriptors, RemoteCounters& counters) = 0;
};

}  // namespace farheap
