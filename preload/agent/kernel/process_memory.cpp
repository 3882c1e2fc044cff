#include "preload/agent/kernel/process_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "core/base/workers.h"
#include "preload/agent/processes/calls.h"
#include "preload/protocol/uffd.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::size_t kMessagesPerRead = 64;
constexpr int kMaxReads = 16;
// Fewer are taken sooner than a worker is woken.
constexpr std::size_t kLeastPartPages = 16;
// A few microseconds, which most of the helper's calls are within.
constexpr int kGateSpins = 200;
constexpr Duration kPatienceForWrapper = std::chrono::milliseconds{100};
// Never written, so it is the kernel's one zero page many times over.
alignas(kPageBytes) constinit std::array<std::byte, FetchBatch::kMaxPages * kPageBytes> zeros{};

// Reclaim cannot take the last few pages that another processor has added or advised on. The kernel collects
// those from every processor when it is told to drop a file's page and cannot, as with one that is mapped.
void drain_lru_caches() {
  const Descriptor own_program{open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
  posix_fadvise(own_program.get(), 0, kPageBytes, POSIX_FADV_DONTNEED);
}

// Returns how many pages it installed, or if none, the kernel's error.
long copy_into(int faults, PageRange pages, const std::byte* frames) {
  uffdio_copy request{.dst = pages.address(),
                      .src = reinterpret_cast<std::uintptr_t>(frames != nullptr ? frames : zeros.data()),
                      .len = pages.bytes()};
  const long result = raw::call(SYS_ioctl, faults, UFFDIO_COPY, &request);
  return request.copy > 0 ? static_cast<long>(request.copy / kPageBytes) : result;
}

PageRange pages_between(std::uint64_t begin, std::uint64_t end) {
  return PageRange{begin >> kPageShift, end >> kPageShift}.clipped_to(kAllPages);
}

}  // namespace

void ProcessMemory::set_faults(Watched faults) {
  faults_ = std::move(faults);
  new_faults.reserve(kMessagesPerRead);
}

void ProcessMemory::on_helper_ready(const ProcessView& view) {
  view_ = &view;
  has_helper_ = true;
  block().orders_done = orders_;
}

bool ProcessMemory::read() {
  SharedBlock& shared = block();
  shared.agent_is_reading = 1;
  for (int spins = 0; outstanding_ && has_helper_ && shared.helper_is_taking != 0; ++spins) {
    must_retry_ |= spins == kGateSpins;
    if (spins == kGateSpins) return false;
    processor::pause();
  }
  std::array<uffd_msg, kMessagesPerRead> messages;
  for (std::size_t count = messages.size(), reads = 0; count == messages.size() && reads < kMaxReads;
       ++reads) {
    // Callers go on as soon as their events are read, so what they were doing is looked at first. While the
    // gate is shut, the helper begins no other run.
    const PageRange copying =
        outstanding_ ? PageRange{shared.copying_begin, shared.copying_end} : PageRange{};
    const bool is_inline = shared.program_is_remapping == 0;
    count = std::max<ssize_t>(::read(faults_.get(), messages.data(), sizeof messages), 0) / sizeof(uffd_msg);
    for (const uffd_msg& message : std::span{messages}.first(count)) take_in(message, copying, is_inline);
  }
  if (!changes.empty()) shared.order_is_cancelled = 1;
  shared.agent_is_reading = 0;
  return true;
}

void ProcessMemory::take_in(const uffd_msg& message, PageRange copying, bool is_inline) {
  if (message.event == UFFD_EVENT_PAGEFAULT) {
    const auto& fault = message.arg.pagefault;
    const Page page = fault.address >> kPageShift;
    if (copying.contains(page) && fault.feat.ptid == block().helper_id) return fill_for_helper(page);
    if (view_ != nullptr) placer_.on_fault(view_->directory(), fault.feat.ptid, page);
    return new_faults.push_back({page, fault.feat.ptid, (fault.flags & UFFD_PAGEFAULT_FLAG_WP) != 0});
  }
  MappingChange change{.pages = pages_between(message.arg.remove.start, message.arg.remove.end),
                       .is_inline = is_inline};
  if (message.event == UFFD_EVENT_REMOVE) {
    if (outstanding_ && take_in_helpers_drop(change, copying)) return;
  } else if (message.event == UFFD_EVENT_UNMAP) {
    change.kind = MappingChange::Kind::kUnmap;
  } else if (message.event == UFFD_EVENT_REMAP) {
    const auto& remap = message.arg.remap;
    change = {MappingChange::Kind::kMove, pages_between(remap.from, remap.from + remap.len),
              remap.to >> kPageShift, change.is_inline};
    const PageRange target = pages_between(remap.to, remap.to + remap.len);
    if (!target.clipped_to(copying).empty()) lose_to_drop(copying);
    if (is_inline && block().drop_is_in_doubt != 0 && !target.clipped_to(last_drop_).empty())
      lose_to_drop(last_drop_);
  } else {
    return lose("its userfaultfd is not what its helper made");
  }
  if (change.kind != MappingChange::Kind::kDiscard && !change.pages.clipped_to(copying).empty())
    crossed_drop = change.pages.clipped_to(copying);
  changes.push_back(change);
}

// The program has discarded a page just as the helper was to copy it. Only this lets the helper go on, so the
// page cannot have left by its doing.
void ProcessMemory::fill_for_helper(Page page) {
  uffdio_copy request{.dst = page << kPageShift,
                      .src = reinterpret_cast<std::uintptr_t>(zeros.data()),
                      .len = kPageBytes,
                      .mode = UFFDIO_COPY_MODE_WP};
  if (raw::call(SYS_ioctl, faults_.get(), UFFDIO_COPY, &request) != 0) wake(page);
}

// The helper's drop comes as one event for each mapping in its run, and looks like a discard. So each of its
// pages is let off once, whoever's event comes first, and only a second mention discards it. If the program
// splits a mapping while the helper's event waits, the kernel announces the part after the split once more.
bool ProcessMemory::take_in_helpers_drop(const MappingChange& event, PageRange copying) {
  const SharedBlock& shared = block();
  if (const std::uint32_t drop = shared.drops_begun; std::exchange(drops_seen_, drop) != drop) {
    const Page first = shared.copying_begin;
    dropping_ = PageRange{first, shared.dropping_end}.clipped_to({first, first + mentioned_.size()});
    last_drop_ = dropping_;
    mentioned_.reset();
    inside_event_.reset();
  }
  const PageRange pages = event.pages;
  if (pages.empty() || pages.clipped_to(dropping_) != pages) return false;
  const auto follows_split = [&] {
    return !copying.empty() && inside_event_[pages.begin - dropping_.begin] &&
           std::ranges::count(view_->read_vmas(), pages.begin,
                              [](const Vma& vma) { return vma.pages.begin; }) != 0;
  };
  const bool is_repeated = follows_split();
  for (Page page = pages.begin; page < pages.end; ++page) {
    if (mentioned_[page - dropping_.begin] && !is_repeated)
      changes.push_back({.pages = PageRange::single(page), .is_inline = event.is_inline});
    mentioned_.set(page - dropping_.begin);
    if (page > pages.begin) inside_event_.set(page - dropping_.begin);
  }
  return true;
}

bool ProcessMemory::accepts(long result) {
  (result == -EAGAIN ? must_retry_ : was_accepted_) = true;
  return result != -EAGAIN;
}

bool ProcessMemory::has_only_refused() {
  const bool is_refused = std::exchange(was_install_refused_, false) && !is_up_to_date();
  return !std::exchange(was_accepted_, false) && is_refused;
}

bool ProcessMemory::is_up_to_date() { return write_protect(PageRange::single(area_ + area::kStack), false); }

bool ProcessMemory::write_protect(PageRange pages, bool on) {
  if (!changes.empty()) return false;
  // Older kernels take one mapping at a time.
  for (std::uint64_t longest = pages.size(); !pages.empty();) {
    const PageRange part = pages.clipped_to({pages.begin, pages.begin + longest});
    const long result = uffd::write_protect(faults_.get(), part, on);
    if (!accepts(result)) return false;
    if (result == -ENOENT && part.size() > 1) {
      longest = part.size() / 2;
    } else {
      pages.begin = part.end;
      longest *= 2;
    }
  }
  return true;
}

bool ProcessMemory::may_protect_all() {
  return route_.can_protect_pinned() || view_ == nullptr || route_.pins(view_->directory()) == Pins::kNone;
}

long ProcessMemory::watch(PageRange pages) const {
  return uffd::watch(faults_.get(), pages, UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP);
}

void ProcessMemory::unwatch(PageRange pages) const { uffd::unwatch(faults_.get(), pages); }

// Only a copy to a watched page gets as far as its source.
bool ProcessMemory::is_watched(Page page) const {
  static const long unreadable =
      raw::call(SYS_mmap, 0, kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uffdio_copy request{
      .dst = page << kPageShift, .src = static_cast<std::uint64_t>(unreadable), .len = kPageBytes};
  return raw::call(SYS_ioctl, faults_.get(), UFFDIO_COPY, &request) == -EFAULT;
}

bool ProcessMemory::is_gone() const {
  uffdio_zeropage request{
      .range = uffd::range_of(PageRange::single(area_))};  // Its guard page, which is not watched.
  return raw::call(SYS_ioctl, faults_.get(), UFFDIO_ZEROPAGE, &request) == -ESRCH;
}

void ProcessMemory::mark_for_core(const Ticket& mark) {
  if (was_dumped())
    vacate(file_.mapping.bytes().subspan((area::kCoreWitness - area::kBlock) * kPageBytes, kPageBytes));
  std::memcpy(file_.mapping.data() + (area::kCoreMark - area::kBlock) * kPageBytes, &mark, sizeof mark);
}

bool ProcessMemory::was_dumped() const {
  constexpr off_t kWitness = (area::kCoreWitness - area::kBlock) * kPageBytes;
  return lseek(block_file(), kWitness, SEEK_DATA) == kWitness;
}

Installed ProcessMemory::install(PageRange pages, const std::byte* frames) {
  if (core != nullptr && frames != nullptr) core->write(pages, frames);
  if (core != nullptr) return {pages.size()};
  placer_.prepare_for(pages.begin);
  Installed done;
  for (std::uint64_t longest = pages.size(); done.pages < pages.size();) {
    if (!changes.empty()) return {done.pages, Installed::Stop::kChanging};
    const PageRange part = pages.clipped_to({pages.begin + done.pages, pages.begin + done.pages + longest});
    if (on_installed) on_installed(part);
    const long result =
        copy_into(faults_.get(), part, frames != nullptr ? frames + done.pages * kPageBytes : nullptr);
    was_install_refused_ |= result == -EAGAIN;
    if (result > 0) {
      was_accepted_ = true;
      done.pages += result;
    } else if (result == -ENOENT && part.size() > 1) {
      longest = part.size() / 2;  // It spans two mappings.
    } else if (!accepts(result == -ENOMEM ? -EAGAIN : result) || (result == -ENOENT && !is_up_to_date())) {
      return {done.pages, Installed::Stop::kChanging};
    } else {
      // The page is there, its mapping is not, or the process has ended.
      if (result != -EEXIST && result != -ENOENT && result != -ESRCH)
        lose(format_text("cannot put a page in place at %#lx: %s", part.address(),
                         describe_errno(static_cast<int>(-result))));
      wake(part.begin);
      return {done.pages, Installed::Stop::kOccupied};
    }
  }
  return done;
}

// No event is read meanwhile, so the kernel refuses these copies from the moment that a mapping changes.
std::uint64_t ProcessMemory::try_install(PageRange pages, const std::byte* frames) {
  if (core != nullptr || on_installed || !changes.empty()) return 0;
  placer_.prepare_for(pages.begin);
  return std::max(copy_into(faults_.get(), pages, frames), 0L);
}

void ProcessMemory::wake(Page page) { uffd::wake(faults_.get(), PageRange::single(page)); }

// The wrapper that holds it may itself be waiting for room.
bool ProcessMemory::is_helper_held_for_long() {
  const std::uint32_t remapping = block().program_is_remapping;
  if (remapping == 0) return false;
  const Instant now = monotonic_now();
  if (std::exchange(remapping_seen_, remapping) != remapping) remapping_since_ = now;
  return now - remapping_since_ > kPatienceForWrapper;
}

bool ProcessMemory::can_take() {
  if (!has_helper_ || ((is_reserved_ || !route_.moves()) && is_helper_held_for_long())) return false;
  std::string obstacle = route_.obstacle(view_->directory());
  if (obstacle.empty()) return true;
  if (!std::exchange(has_met_obstacle_, true)) untold_obstacle = std::move(obstacle);
  return false;
}

void ProcessMemory::take(const TakeOrder& order) {
  Order& shared = block().order;
  shared.take = order;
  shared.moves = route_.moves_now(view_->directory());
  shared.parts = std::min(parallel_width(), order.page_count / kLeastPartPages);
  shared.may_protect_pinned = route_.can_protect_pinned();
  // Most processes that move have no page that must be copied, and are spared the look at their pins.
  shared.copies_despite_pins =
      (!shared.moves || has_refused_) && route_.pins(view_->directory()) == Pins::kHarmless;
  if (order.insists && !shared.moves) drain_lru_caches();
  post(Order::Kind::kTake, order.page_count);
}

void ProcessMemory::order(Order::Kind kind, std::span<const PageRange> runs) {
  std::ranges::copy(runs, block().order.take.runs.begin());
  block().order.take.run_count = runs.size();
  post(kind, runs.size());
  if (kind != Order::Kind::kQuit) return;
  outstanding_.reset();
  has_helper_ = false;
}

void ProcessMemory::post(Order::Kind kind, std::size_t outcomes) {
  CHECK(!outstanding_ && has_helper_);
  outstanding_ = block().order.kind = kind;
  outcomes_ = outcomes;
  block().order_is_cancelled = 0;
  block().orders_posted.store(++orders_, std::memory_order_release);
  poke();
}

void ProcessMemory::poke() const { send(helper_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

const TakeReport* ProcessMemory::collect() {
  if (!outstanding_ && !last_drop_.empty() && is_up_to_date()) last_drop_ = {};
  const bool is_done = outstanding_ && block().orders_done.load(std::memory_order_acquire) == orders_;
  if (!outstanding_ || (!is_done && has_helper_)) return nullptr;
  outstanding_.reset();
  dropping_ = {};
  drops_seen_ = block().drops_begun;
  if (!is_done || !copy_report(block(), outcomes_, report_)) {
    report_ = {};
    lose(is_done ? "its helper's answer makes no sense" : "its helper was killed");
  }
  has_refused_ |= std::ranges::count(std::span{report_.outcomes}.first(outcomes_), Taken::kRefused) != 0;
  return &report_;
}

bool ProcessMemory::hear_helper() {
  char byte = 0;
  const ssize_t received = recv(helper_.get(), &byte, 1, MSG_DONTWAIT);
  if (received > 0 || (received < 0 && errno == EAGAIN)) return true;
  helper_ = {};
  has_helper_ = false;
  return false;
}

void ProcessMemory::tell_helper_to_end_program() {
  block().must_end = 1;
  poke();
}

void ProcessMemory::vacate(std::span<std::byte> frames) {
  madvise(frames.data(), frames.size(), MADV_REMOVE);
}

void ProcessMemory::lose(const std::string& message) {
  if (loss.empty()) loss = message;
}

void ProcessMemory::lose_to_drop(PageRange pages) {
  lose(
      format_text("an inline system call replaced the mapping at %#lx just as its pages were being dropped; "
                  "on Linux 6.8 or later, with FARHEAP_EVICTION unset, that is safe",
                  pages.address()));
}

}  // namespace farheap
