// `farheap run --slurm`: borrows the memory of an allocation's other hosts. For a process with one thread.
#pragma once

#include <memory>

#include "tools/cli/command.h"
#include "tools/cli/slurm/slurm_tools.h"
#include "transport/security/key.h"

namespace farheap::cli {

// What the borrower and its lenders say to each other. A lender reads the key on its standard input, and
// prints one line: the marker, its Slurm name, then its tcp port and its rdma port or 0, or else
// kLenderFailed and the reason.
//
// It ends with its input, or with its tether: a connection to a port on which the borrower listens and never
// accepts, which the kernel resets when the borrower ends. Input alone is not enough, since srun's tasks see
// no end of it when srun is killed together with its own child. A tether carries no bytes, so no outage ends
// it.
inline constexpr const char* kLenderCommand = "slurm-lender";
inline constexpr std::string_view kLenderMarker = "farheap-lender ";
inline constexpr std::string_view kLenderFailed = "failed";

bool has_rdma_device();

// All addresses of the kind that `host` has: its own name may resolve to loopback on that host alone.
std::string any_address_like(const SlurmHost& host);

// The nodes last as long as this object, or this process, whichever ends first.
class BorrowedMemory {
 public:
  // Starts the nodes, and points FARHEAP_REMOTE and FARHEAP_KEY_FILE at them. Called on a host outside
  // the allocation, it instead becomes an srun of this same command line on the first host inside.
  static Result<std::unique_ptr<BorrowedMemory>> borrow(const Arguments& arguments);

 private:
  BorrowedMemory(SlurmTool srun, Descriptor tether) : srun_(std::move(srun)), tether_(std::move(tether)) {}

  Status await_lenders(const std::vector<SlurmHost>& hosts, const Key& key);
  Status publish_key(const Key& key);
  std::string key_path() const;

  SlurmTool srun_;
  Descriptor tether_;
  Descriptor key_file_;
};

}  // namespace farheap::cli
