// How processes come to the agent. Anybody on this host can call, so only the agent's own user joins without
// a ticket.
#include <sys/mman.h>

#include <algorithm>

#include "core/settings/table.h"
#include "preload/agent/job.h"
#include "transport/os/entropy.h"
#include "transport/os/socket.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

// Past these, the oldest is closed.
constexpr std::size_t kMaxCallers = 1024;
constexpr std::size_t kMaxListenersInFamily = 256;
constexpr int kAcceptsPerTurn = 16;

Status stranger() { return {Error::kDenied, "the agent does not know it"}; }

// What /proc calls by a number must be what we do.
bool proc_is_ours() {
  std::array<char, 16> own{};
  return readlink("/proc/self", own.data(), own.size() - 1) > 0 && own.data() == std::to_string(getpid());
}

}  // namespace

void Job::accept_callers(int listener) {
  for (int count = 0; count < kAcceptsPerTurn; ++count) {
    Descriptor socket = accept_from(listener);
    if (!socket.valid() && errno == EMFILE) {
      spare_.reset();
      accept_from(listener);
      spare_.reset(dup(STDIN_FILENO));
    }
    if (!socket.valid()) return;
    if (callers_.size() == kMaxCallers) callers_.erase(callers_.begin());
    if (peer_credentials(socket.get()).uid == geteuid()) {
      has_had_caller_ = true;
      last_call_ = now();
    }
    const std::uint64_t id = ++last_id_;
    callers_[id] = Watched{poller, std::move(socket), token_for(Source::kCaller, id)};
    hear_caller(id);
  }
}

void Job::hear_caller(std::uint64_t id) {
  const auto caller = callers_.find(id);
  if (caller == callers_.end()) return;
  FirstHello introduction;
  OfferedDescriptors passed;
  const long size = receive_packet(caller->second.get(), &introduction, sizeof introduction, passed);
  if (size == -EAGAIN) return;
  std::vector<Descriptor> received(passed.begin(), passed.end());
  Watched socket = std::move(callers_.extract(caller).mapped());
  const Status status = size >= static_cast<long>(sizeof(Hello))
                            ? admit(introduction, size, socket, std::move(received[0]))
                            : stranger();
  if (status.ok()) return;
  Reply reply;
  status.message().copy(reply.refusal.data(), reply.refusal.size() - 1);
  send_packet(socket.get(), &reply, sizeof reply);
}

Status Job::admit(FirstHello& introduction, std::size_t size, Watched& socket, Descriptor passed) {
  const auto [purpose, ticket] = introduction.hello;
  const ucred peer = peer_credentials(socket.get());
  const auto known = std::ranges::find_if(members_, [&](const auto& entry) {
    return entry.second.process->has_ticket(introduction.hello.ticket);
  });
  const bool joins = purpose == Hello::Purpose::kJoin;
  if (purpose > Hello::Purpose::kListen ||
      (joins ? peer.uid != geteuid() || size != sizeof introduction : known == members_.end()))
    return stranger();
  if (purpose == Hello::Purpose::kListen) {
    int listens = 0;
    socklen_t length = sizeof listens;
    if (getsockopt(passed.get(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0 || listens == 0)
      return stranger();
    std::deque<Watched>& listeners = known->second.process->family()->listeners;
    if (listeners.size() == kMaxListenersInFamily) listeners.pop_front();
    const std::uint64_t token = token_for(Source::kListener, passed.get());
    listeners.emplace_back(poller, std::move(passed), token);
    return {};
  }
  if (joins && !proc_is_ours()) return {Error::kSystem, "/proc is not that of its pid namespace; mount it"};
  Result<ProcessView> view = ProcessView::open(peer);
  if (!view.ok()) return view.status();
  const Result<Process*> process =
      joins ? add_first_of_family(introduction.profile, *view) : known->second.process.get();
  if (!process.ok()) return process.status();
  activate(members_.at((*process)->id()));
  Descriptor own_copy{dup(socket.get())};  // The caller's stays open for a refusal.
  socket.stop();
  return (*process)->greet(purpose, std::move(own_copy), std::move(*view));
}

Result<Process*> Job::add_first_of_family(Profile& profile, const ProcessView& view) {
  profile.command.back() = profile.report_file.back() = profile.log_file.back() = '\0';
  if (profile.local_bytes < kMinLocalBytes || profile.local_bytes > kMaxSizeBytes ||
      profile.area >= kPageLimit - area::kPages)
    return stranger();
  for (auto& [id, member] : members_) {
    if (member.process->is_running_as(view.pid())) member.process->on_program_ended(), activate(member);
  }
  auto family = std::make_shared<Family>(Family{profile, random_value<FingerprintKey>()});
  const Result<Destination> log = Destination::open(profile.log_file.data(), view.directory(), "FARHEAP_LOG");
  const Result<Destination> report =
      Destination::open(profile.report_file.data(), view.directory(), "FARHEAP_REPORT");
  if (log.ok()) family->log = *log;
  if (report.ok()) family->report = *report;
  const auto voice = std::make_shared<const Voice>(
      Voice{family->log, Descriptor{dup(view.directory())}, Descriptor{dup(view.pidfd())}});
  if (!report.ok()) messenger.say(*voice, "farheap: " + report.status().message() + "\n");
  if (remote_ == nullptr) {
    messenger.set_audience(voice);
    if (Status status = connect(profile.command.data()); !status.ok()) return status;
  }
  return add(std::move(family), nullptr);
}

Status Job::connect(const std::string& client_name) {
  if (!settings_.ok()) return settings_.status();
  Result<Mapping> frames = Mapping::anonymous(TransferPool::kFrames * kPageBytes);
  if (!frames.ok()) return frames.status();
  frames_ = std::move(*frames);
  madvise(frames_.data(), frames_.bytes().size(), MADV_NOHUGEPAGE);
  Result<std::unique_ptr<Remote>> remote =
      Remote::create({.settings = &*settings_, .counters = &shown().remote, .client_name = client_name});
  if (!remote.ok()) return remote.status();
  remote_ = std::move(*remote);
  transfers = std::make_unique<TransferPool>(remote_->store(), frames_.bytes());
  tier = &remote_->store().account();
  return {};
}

Result<Process*> Job::add(std::shared_ptr<Family> family, const Process* parent) {
  if (members_.size() == kMaxProcesses)
    return Status{Error::kBusy, format_text("an agent serves at most %zu processes", kMaxProcesses)};
  const std::uint64_t id = ++last_id_;
  Result<std::unique_ptr<Process>> process = Process::create(*this, id, std::move(family), parent);
  if (!process.ok()) return process.status();
  Member& member = members_[id] = {std::move(*process)};
  activate(member);
  return member.process.get();
}

}  // namespace farheap
