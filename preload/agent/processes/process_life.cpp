// How a process joins the agent, and the ways in which it ends.
#include <fcntl.h>
#include <linux/futex.h>

#include <algorithm>
#include <csignal>

#include "preload/agent/processes/process.h"
#include "preload/protocol/uffd.h"
#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr Duration kPatienceForHelper = std::chrono::seconds{120};
// Those who kill a whole job take the helper a moment before the program, and need not be told.
constexpr Duration kGraceBeforeBlame = milliseconds{50};
constexpr Duration kPatienceForMessage = milliseconds{250};
constexpr Duration kPatienceBeforeKill = milliseconds{2500};

// A user's pipes get smaller once they have many pages in all.
Status open_pipe(std::array<Descriptor, 2>& ends, std::size_t pages = 1) {
  std::array<int, 2> numbers{};
  if (pipe2(numbers.data(), O_CLOEXEC | O_NONBLOCK) != 0) return system_failure("create a pipe");
  ends = {Descriptor{numbers[0]}, Descriptor{numbers[1]}};
  fcntl(numbers[0], F_SETPIPE_SZ, pages * kPageBytes);
  return {};
}

}  // namespace

Result<std::unique_ptr<Process>> Process::create(JobContext& job, std::uint64_t id,
                                                 std::shared_ptr<Family> family, const Process* parent) {
  static_assert(area::kFramePages == Evictor::kFrames);
  Result<SharedFile> block =
      SharedFile::create("farheap-block", (area::kBlockPages + area::kFramePages) * kPageBytes, true);
  if (!block.ok()) return block.status();
  Result<SharedFile> statistics = SharedFile::create(kStatsFileName, sizeof(PublishedStats), false);
  if (!statistics.ok()) return statistics.status();
  std::unique_ptr<Process> process{
      new Process{job, id, std::move(family), std::move(*block), std::move(*statistics), parent}};
  return process;
}

Process::Process(JobContext& job, std::uint64_t id, std::shared_ptr<Family> family, SharedFile block,
                 SharedFile statistics, const Process* parent)
    : job_(job),
      id_(id),
      family_(std::move(family)),
      ticket_(random_value<Ticket>()),
      core_mark_(random_value<Ticket>()),
      core_site_(parent != nullptr ? parent->core_site_ : CoreSite{}),
      stage_since_(job.now()),
      memory_(std::move(block), family_->profile.area),
      observer_(job, std::move(statistics), family_->profile.command.data(),
                parent != nullptr ? &parent->observer_ : nullptr),
      is_fork_child_(parent != nullptr),
      last_fault_(stage_since_) {
  const std::uint64_t limit_bytes =
      parent != nullptr ? parent->observer_.stats().own_limit_bytes.get() : family_->profile.local_bytes;
  observer_.stats().own_limit_bytes.set(limit_bytes);
  if (parent == nullptr) pager_.emplace(parts(), limit_bytes);
  if (parent != nullptr) memory_.route().inherit(parent->memory_.route());
}

// The anchor may outlive the address space for a moment, and must not kill the program of an exec.
void Process::disarm() const { fcntl(lifeline_[0].get(), F_SETFL, 0); }

Process::~Process() {
  disarm();
  for (const std::weak_ptr<ForkRecord>& child : expected_children_) {
    if (const std::shared_ptr<ForkRecord> record = child.lock()) record->verdict = nullptr;
  }
}

void Process::become(Stage stage) {
  stage_ = stage;
  stage_since_ = job_.now();
}

bool Process::has_ticket(const Ticket& ticket) const {
  // One comparison, so that its time says nothing of how much was right.
  return ((ticket[0] ^ ticket_[0]) | (ticket[1] ^ ticket_[1])) == 0;
}

Status Process::open_pipes() {
  std::array<Descriptor, 2> requests;
  for (std::array<Descriptor, 2>* ends : {&requests, &lifeline_, &tripwire_}) {
    if (Status status = open_pipe(*ends); !status.ok()) return status;
  }
  requests_ = Watched{job_.poller, std::move(requests[0]), token_for(Source::kRequests, id_)};
  requests_end_ = std::move(requests[1]);
  fcntl(requests_end_.get(), F_SETFL, O_APPEND | O_NONBLOCK);  // The mark by which `farheap limit` knows it.
  return {};
}

Status Process::greet(Hello::Purpose purpose, Descriptor socket, ProcessView view) {
  const bool returns = purpose == Hello::Purpose::kReturn;
  if (returns ? !is_running_as(view.pid()) || memory_.has_helper() : stage_ != Stage::kExpected || !pager_)
    return {Error::kDenied, "the agent was not expecting it"};
  if (Status status = returns ? Status{} : open_pipes(); !status.ok()) return status;
  std::array<Descriptor, 2> holding;
  if (Status status = open_pipe(holding, kHoldingPages); !status.ok()) return status;
  view_ = std::move(view);
  const Descriptor status = view_.open_file("status");
  const Descriptor maps = view_.open_file("maps");
  const Descriptor memory = view_.open_file("mem");
  const OfferedDescriptors offered = {returns ? -1 : memory_.block_file(),
                                      observer_.statistics_file(),
                                      job_.commons.statistics.file.get(),
                                      requests_end_.get(),
                                      returns ? -1 : lifeline_[0].get(),
                                      lifeline_[1].get(),
                                      tripwire_[0].get(),
                                      holding[0].get(),
                                      holding[1].get(),
                                      status.get(),
                                      maps.get(),
                                      job_.commons.shares_pagemaps ? view_.pagemap() : -1,
                                      memory.get(),
                                      purpose == Hello::Purpose::kForkChild ? job_.commons.device.get() : -1,
                                      memory_.faults().get()};
  Reply offer;
  std::vector<int> passed;
  for (std::size_t index = 0; index < offered.size(); ++index) {
    if (offered[index] < 0) continue;
    offer.passed |= 1U << index;
    passed.push_back(offered[index]);
  }
  send_packet(socket.get(), &offer, sizeof offer, passed);
  memory_.helper_socket() = Watched{job_.poller, std::move(socket), token_for(Source::kHelper, id_)};
  is_returning_ = returns;
  if (returns) return {};
  become(Stage::kGreeted);
  memory_.block().helpers_workers = job_.commons.threads.spare_beside(job_.commons.open_processes.load());
  memory_.block().ticket = ticket_;
  memory_.block().key = family_->key;
  memory_.mark_for_core(core_mark_);
  observer_.begin(view_, family_->log, family_->report);
  return {};
}

Status Process::take_ready() {
  Ready ready;
  OfferedDescriptors passed;
  const long size = receive_packet(memory_.helper_socket().get(), &ready, sizeof ready, passed);
  std::vector<Descriptor> received(passed.begin(), passed.end());
  if (size != sizeof ready) return {Error::kMalformed, "its helper did not get ready"};
  view_.take_from_helper(std::move(received[1]), std::move(received[2]));
  if (is_returning_) return {};
  if (path_of(passed[0]) != "anon_inode:[userfaultfd]")
    return {Error::kMalformed, "the agent did not get its userfaultfd; raise `ulimit -n`"};
  memory_.set_faults(Watched{job_.poller, std::move(received[0]), token_for(Source::kFaults, id_)});
  if (!is_fork_child_)
    memory_.route().begin(static_cast<EvictionRoute>(family_->profile.route), ready.can_move != 0);
  memory_.route().set_abilities(ready.can_copy != 0, ready.can_protect_pinned != 0);
  program_ = Watched{job_.poller, Descriptor{dup(view_.pidfd())}, token_for(Source::kProgram, id_)};
  const PageRange doorbells{memory_.area().begin + area::kDoorbells, memory_.area().begin + area::kStaging};
  if (!memory_.faults().is_watched() || !program_.is_watched() ||
      uffd::watch(memory_.faults().get(), doorbells, UFFDIO_REGISTER_MODE_WP) != 0 ||
      !memory_.write_protect(PageRange::single(doorbells.begin), true)) {
    return {Error::kSystem, "the agent cannot watch it; raise `ulimit -n`, or see `farheap doctor`"};
  }
  if (!is_fork_child_) memory_.route().moves_now(view_.directory());
  space_.emplace(*pager_, memory_, view_, birth_ != nullptr ? std::move(birth_->pending) : RangeMap{});
  throttle_.emplace(*pager_, memory_);
  if (birth_ == nullptr) return {};
  space_->follow_fork_advice();
  if (std::ranges::any_of(birth_->changed,
                          [this](PageRange pages) { return pager_->first_absent(pages) < pages.end; })) {
    if (std::uint32_t pending = Verdict::kPending; birth_->verdict != nullptr)
      birth_->verdict->compare_exchange_strong(pending, Verdict::kAgain);
    return {Error::kSystem, "may have missed a change that an inline system call made to its mappings"};
  }
  if (job_.must_throttle(inherited_bytes_)) throttle_->turn(true);
  return space_->resume_in_child(birth_->installed ? &*birth_->installed : nullptr);
}

void Process::welcome() {
  const Status status = take_ready();
  Reply reply;
  status.message().copy(reply.refusal.data(), reply.refusal.size() - 1);
  send_packet(memory_.helper_socket().get(), &reply, sizeof reply);
  const bool returned = std::exchange(is_returning_, false);
  if (!status.ok()) {
    memory_.helper_socket() = {};
    // A fork child still has to say that it failed, from a stack that may be watched.
    if (!returned && space_) space_->give_back();
    return returned ? void() : close();
  }
  memory_.on_helper_ready(view_);
  is_leaving_ = has_reported_ = false;
  helper_gone_at_ = kNever;
  if (returned) return space_->mark_again();
  become(Stage::kServed);
  fcntl(lifeline_[0].get(), F_SETOWN, view_.pid());
  fcntl(lifeline_[0].get(), F_SETSIG, SIGKILL);
  fcntl(lifeline_[0].get(), F_SETFL, O_ASYNC);
  if (const std::shared_ptr<ForkRecord> birth = std::exchange(birth_, nullptr);
      birth != nullptr && birth->verdict != nullptr) {
    *birth->verdict = Verdict::kAttached;
    raw::call(SYS_futex, birth->verdict, FUTEX_WAKE, INT_MAX);
  }
}

void Process::on_program_ended() {
  program_.stop();
  if (!std::exchange(has_ended_, true) && !is_leaving_ && stage_ >= Stage::kServed) begin_core();
  if (!std::exchange(has_reported_, true)) observer_.write_report();
  job_.on_claims_changed();
}

void Process::doom() {
  become(Stage::kDoomed);
  end_core();
  pager_->set_mode(Pager::Mode::kPaused);
  job_.on_claims_changed();
}

void Process::follow_end(Instant now) {
  const Duration waited = now - stage_since_;
  if (stage_ == Stage::kExpected && birth_ != nullptr && child_may_come()) return;
  if (stage_ == Stage::kExpected || (stage_ == Stage::kGreeted && waited > kPatienceForHelper))
    return close();
  if (stage_ == Stage::kServed) {
    if (memory_.core != nullptr) {
      if (!pager_->settle() || !pager_->is_home()) return;
      end_core();
      return close();
    }
    if (has_ended_ && memory_.has_helper() && !memory_.outstanding()) memory_.order(Order::Kind::kQuit);
    // The child of a vfork may live on in it.
    if (!memory_.has_helper() && !is_returning_ && memory_.is_gone()) close();
    return;
  }
  if (stage_ != Stage::kDoomed) return;
  if (has_ended_) return memory_.outstanding() ? void() : close();
  if (!memory_.loss.empty() && (memory_.has_helper() || waited >= kGraceBeforeBlame)) {
    const std::string cause = std::exchange(memory_.loss, {});
    if (!std::exchange(has_been_told_, true))
      observer_.say(cause.starts_with("its ")
                        ? format_text("%s must end: %s", family_->profile.command.data(), cause.c_str())
                        : cause);
  }
  if (!has_been_told_) return;
  if (!has_been_signalled_ && (job_.commons.messenger.is_idle() || waited >= kPatienceForMessage)) {
    has_been_signalled_ = true;
    memory_.has_helper() ? memory_.tell_helper_to_end_program()
                         : void(raw::call(SYS_pidfd_send_signal, view_.pidfd(), SIGBUS, nullptr, 0));
  }
  // From here the helper reads the faults, in order to refuse them.
  if (!memory_.outstanding()) memory_.faults().stop();
  if (waited >= kPatienceBeforeKill) raw::call(SYS_pidfd_send_signal, view_.pidfd(), SIGKILL, nullptr, 0);
}

// A child that has yet to attach still maps its parent's block. Once the parent is gone and the block can be
// sealed against writing, there is none.
bool Process::child_may_come() const {
  if (birth_->is_void || job_.now() - stage_since_ > kPatienceForHelper) return false;
  return birth_->verdict != nullptr ? *birth_->verdict < Verdict::kRefused
                                    : fcntl(birth_->parents_block.get(), F_ADD_SEALS, F_SEAL_WRITE) != 0;
}

void Process::close() {
  if (stage_ >= Stage::kServed && !std::exchange(has_reported_, true)) observer_.write_report();
  if (is_detached_)
    memory_.unwatch({memory_.area().begin + area::kDoorbells, memory_.area().begin + area::kStaging});
  become(Stage::kClosed);
  memory_.faults().stop();
  memory_.helper_socket() = {};
  program_.stop();
  requests_.stop();
  if (!pager_) return;
  pager_->set_mode(Pager::Mode::kPaused);
  pager_->unmap(kAllPages);
  job_.on_claims_changed();
}

}  // namespace farheap
