// How processes come to the agent. Anybody on this host can call, so only the agent's own user joins without
// a ticket.
#include <algorithm>

#include "core/settings/table.h"
#include "preload/agent/job.h"
#include "transport/os/clock.h"
#include "transport/os/entropy.h"
#include "transport/os/socket.h"

namespace farheap {
namespace {

// Past these, the oldest is closed.
constexpr std::size_t kMaxCallers = 1024;
constexpr std::size_t kMaxOtherListeners = 1024;
constexpr int kAcceptsPerTurn = 16;

Status stranger() { return {Error::kDenied, "the agent does not know it"}; }

// What /proc calls by a number must be what we do.
bool proc_is_ours() {
  std::array<char, 16> own{};
  return readlink("/proc/self", own.data(), own.size() - 1) > 0 && own.data() == std::to_string(getpid());
}

Status greet(Process& process, Hello::Purpose purpose, Watched& socket, ProcessView view) {
  Descriptor own_copy{dup(socket.get())};  // The caller's stays open for a refusal.
  socket.stop();
  return process.greet(purpose, std::move(own_copy), std::move(view));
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
      last_call_ = monotonic_now();
    }
    const std::uint64_t id = ++last_caller_;
    callers_[id] = Watched{poller_, std::move(socket), token_for(Source::kCaller, id)};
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
  const Hello hello = introduction.hello;
  const ucred peer = peer_credentials(socket.get());
  if (hello.purpose > Hello::Purpose::kListen) return stranger();
  if (hello.purpose == Hello::Purpose::kJoin) {
    if (peer.uid != geteuid() || size != sizeof introduction) return stranger();
    return admit_first_of_family(introduction, peer, socket);
  }
  for (PagerThread* thread : threads_) {
    const std::optional<Status> answer = thread->visit([&]() -> std::optional<Status> {
      Process* const process = thread->holder_of(hello.ticket);
      if (process == nullptr) return std::nullopt;
      if (hello.purpose == Hello::Purpose::kListen) return listen_for(process->family(), std::move(passed));
      Result<ProcessView> view = ProcessView::open(peer, hello.program_id);
      return view.ok() ? greet(*process, hello.purpose, socket, std::move(*view)) : view.status();
    });
    if (answer) return *answer;
  }
  return stranger();
}

Status Job::listen_for(const std::shared_ptr<Family>& family, Descriptor socket) {
  int listens = 0;
  socklen_t length = sizeof listens;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0 || listens == 0)
    return stranger();
  if (other_listeners_.size() == kMaxOtherListeners) other_listeners_.pop_front();
  const std::uint64_t token = token_for(Source::kListener, socket.get());
  other_listeners_.push_back({family, Watched{poller_, std::move(socket), token}});
  return {};
}

Status Job::admit_first_of_family(FirstHello& introduction, const ucred& peer, Watched& socket) {
  Profile& profile = introduction.profile;
  if (!proc_is_ours()) return {Error::kSystem, "/proc is not that of its pid namespace; mount it"};
  Result<ProcessView> view = ProcessView::open(peer, introduction.hello.program_id);
  if (!view.ok()) return view.status();
  profile.command.back() = profile.report_file.back() = profile.log_file.back() = '\0';
  if (profile.local_bytes < kMinLocalBytes || profile.local_bytes > kMaxSizeBytes ||
      profile.area >= kPageLimit - area::kPages)
    return stranger();
  if (!settings_.ok()) return settings_.status();
  auto family = std::make_shared<Family>(Family{profile, random_value<FingerprintKey>()});
  const Result<Destination> log =
      Destination::open(profile.log_file.data(), view->directory(), "FARHEAP_LOG");
  const Result<Destination> report =
      Destination::open(profile.report_file.data(), view->directory(), "FARHEAP_REPORT");
  if (log.ok()) family->log = *log;
  if (report.ok()) family->report = *report;
  const auto voice = std::make_shared<const Voice>(
      Voice{family->log, Descriptor{dup(view->directory())}, Descriptor{dup(view->pidfd())}});
  if (!report.ok()) commons_.messenger.say(*voice, "farheap: " + report.status().message() + "\n");
  if (threads_.empty()) commons_.messenger.propose_audience(0, 0, voice);
  const Result<PagerThread*> thread = thread_for(*view, profile.command.data());
  if (!thread.ok()) return thread.status();
  return (*thread)->visit([&] {
    const Result<Process*> process = (*thread)->add_first_of(std::move(family));
    return process.ok() ? greet(**process, Hello::Purpose::kJoin, socket, std::move(*view))
                        : process.status();
  });
}

}  // namespace farheap
