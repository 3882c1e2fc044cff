// What a process's crash leaves: the agent puts its far pages into its core, or says that they are not there.
#include <fcntl.h>

#include <climits>

#include "core/settings/quantities.h"
#include "preload/agent/processes/process.h"
#include "transport/host/proc_files.h"
#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

std::string link_in(const Descriptor& directory, const char* name) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlinkat(directory.get(), name, target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

// None of this can be looked up once the process has ended.
void Process::note_surroundings() {
  const Descriptor task = open_live_task(view_.directory());
  CoreSite site{link_in(task, "root"), link_in(task, "cwd")};
  if (site.directory.empty()) return;
  core_site_ = std::move(site);
  // A dump that the process has survived was gcore's, and must be left as it is.
  if (memory_.was_dumped() &&
      proc_field(read_proc_file("status", task.get()).value_or(""), "CoreDumping:") == 0)
    memory_.mark_for_core(core_mark_ = random_value<Ticket>());
  observer_.remember_errors(Descriptor{openat(task.get(), "fd/2", O_PATH | O_CLOEXEC)});
}

void Process::begin_core() {
  const PagingCounters& paging = observer_.stats().paging;
  if (!memory_.was_dumped() || paging.pages_evicted.get() + paging.far_bytes.get() == 0) return;
  const std::string far = format_size(paging.far_bytes.get());
  if (stage_ == Stage::kServed)
    memory_.core = CoreFile::find(core_site_, memory_.area().begin + area::kCoreMark, core_mark_);
  if (pager_->is_home()) return;
  const char* const command = family_->profile.command.data();
  observer_.say(memory_.core != nullptr
                    ? format_text("the core %s gets the %s of %s that was far; a debugger waits for that",
                                  memory_.core->path().c_str(), far.c_str(), command)
                    : format_text("the core of %s lacks the %s that was far; for a whole one, set "
                                  "kernel.core_pattern to a file, or use `farheap recall` and gcore",
                                  command, far.c_str()));
}

void Process::end_core() {
  const std::unique_ptr<CoreFile> core = std::move(memory_.core);
  if (core == nullptr) return;
  core->fill_holes(pager_->table(), view_.open_file("mem").get());
  if (core->error() == 0 && stage_ == Stage::kServed) return;
  observer_.say(format_text("the core %s lacks far pages after all: %s", core->path().c_str(),
                            core->error() != 0 ? describe_errno(core->error()) : memory_.loss.c_str()));
}

}  // namespace farheap
