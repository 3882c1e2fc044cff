#include "preload/agent/stats/messenger.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <syslog.h>

#include <algorithm>
#include <array>

#include "preload/agent/kernel/process_view.h"
#include "transport/host/raw_call.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr unsigned kMaxUnwritten = 256;
constexpr std::size_t kLinesRemembered = 16;
constexpr std::size_t kStackBytes = 256 * kKiB;
// The reader of a full pipe may be waiting for us.
constexpr Duration kPatience = std::chrono::seconds{1};
constexpr int kAppendFlags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

struct Delivery {
  Destination destination;
  std::string line;
  std::atomic<unsigned>* unwritten = nullptr;
};

void write_out(const Destination& destination, const std::string& line) {
  const int held = destination.file != nullptr ? destination.file->get() : -1;
  const Descriptor opened{
      destination.is_open ? -1 : open(format_text("/proc/self/fd/%d", held).c_str(), kAppendFlags)};
  const int file = destination.is_open ? held : opened.get();
  // One write, so that the lines of processes that end together do not mix.
  if (file >= 0 && wait_for(file, POLLOUT, deadline_in(kPatience)))
    raw::call(SYS_write, file, line.data(), line.size());
  // A service's standard error is a socket to the same place, and cannot be opened by its path.
  if (file < 0 && errno == ENXIO) syslog(LOG_WARNING, "%s", line.c_str());
}

void* deliver(void* argument) {
  std::unique_ptr<Delivery> delivery{static_cast<Delivery*>(argument)};
  write_out(delivery->destination, delivery->line);
  std::atomic<unsigned>& unwritten = *delivery->unwritten;
  delivery.reset();
  unwritten.fetch_sub(1, std::memory_order_release);
  return nullptr;
}

}  // namespace

Result<Destination> Destination::open(const std::string& path, int process_directory, const char* setting) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kOwnPaths{
      {{"/dev/stdout", "fd/1"}, {"/dev/stderr", "fd/2"}, {"/dev/fd/", "fd/"}, {"/proc/self/", ""}}};
  if (path.empty()) return Destination{};
  std::string name = path;
  for (const auto& [own, inside] : kOwnPaths) {
    if (name.starts_with(own)) name.replace(0, own.size(), inside);
  }
  struct stat status{};
  const bool is_file = fstatat(process_directory, name.c_str(), &status, 0) != 0 || S_ISREG(status.st_mode);
  const int file =
      openat(process_directory, name.c_str(), is_file ? kAppendFlags | O_CREAT : O_PATH | O_CLOEXEC, 0666);
  if (file < 0) return system_failure(format_text("open %s %s", setting, path.c_str()));
  // By this, `farheap run --summary` can tell that a line is still to come.
  if (is_file) flock(file, LOCK_SH | LOCK_NB);
  return Destination{std::make_shared<Descriptor>(file), is_file};
}

void Messenger::post(Destination destination, std::string line) {
  if (unwritten_.load(std::memory_order_relaxed) >= kMaxUnwritten) return;
  unwritten_.fetch_add(1, std::memory_order_relaxed);
  auto* const delivery = new Delivery{std::move(destination), std::move(line), &unwritten_};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  if (pthread_t thread{}; pthread_create(&thread, &attributes, deliver, delivery) != 0) {
    delete delivery;
    unwritten_.fetch_sub(1, std::memory_order_relaxed);
  }
  pthread_attr_destroy(&attributes);
}

bool Messenger::say(const Voice& voice, std::string line) {
  if (voice.log.file != nullptr) return post(voice.log, std::move(line)), true;
  // A copy shares the file's offset, so the program does not write over the line. A filter may kill for
  // asking.
  const long copy =
      prctl(PR_GET_SECCOMP) == 0 ? raw::call(SYS_pidfd_getfd, voice.pidfd.get(), STDERR_FILENO, 0) : -EPERM;
  const int file =
      copy >= 0 ? static_cast<int>(copy)
                : openat(open_live_task(voice.process_directory.get()).get(), "fd/2", O_PATH | O_CLOEXEC);
  if (file >= 0) post({std::make_shared<Descriptor>(file), copy >= 0}, std::move(line));
  return file >= 0;
}

void Messenger::propose_audience(std::size_t thread, std::uint64_t stake,
                                 std::shared_ptr<const Voice> voice) {
  const std::lock_guard lock{mutex_};
  candidates_.resize(std::max(candidates_.size(), thread + 1));
  candidates_[thread] = {stake, std::move(voice)};
}

void Messenger::say_to_audience(std::string line) {
  const std::lock_guard lock{mutex_};
  const auto audience = std::ranges::max_element(
      candidates_, {}, [](const Candidate& one) { return std::pair{one.voice != nullptr, one.stake}; });
  if (audience == candidates_.end() || audience->voice == nullptr) return;
  if (std::ranges::any_of(
          said_, [&](const auto& said) { return said.first == line && said.second != pthread_self(); }))
    return;
  if (said_.size() == kLinesRemembered) said_.pop_front();
  said_.emplace_back(line, pthread_self());
  say(*audience->voice, std::move(line));
}

}  // namespace farheap
