#include "tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <thread>

#include "tests/support/files.h"

namespace farheap::testing {
namespace {

constexpr Duration kPollInterval = std::chrono::milliseconds{5};
constexpr std::size_t kMaxDescribedBytes = 4000;
constexpr int kCannotRunStatus = 127;

// A file rather than a pipe: the child never blocks on it, and a descendant that keeps it open delays nobody.
int memory_file() {
  const int file = checked(memfd_create("test", MFD_CLOEXEC), "memfd_create");
  checked(fcntl(file, F_SETFL, O_APPEND), "fcntl");
  return file;
}

std::string contents_of(int file) { return read_file("/proc/thread-self/fd/" + std::to_string(file)); }

Arguments environment_with(const Environment& additions) {
  Arguments entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name{text.substr(0, text.find('='))};
    // BXFI_MAP would make a Criterion program take itself for one of our runner's workers.
    const bool withheld = (name.starts_with("FARHEAP_") && name != "FARHEAP_COMPRESS") ||
                          name == "LD_PRELOAD" || name == "BXFI_MAP";
    if (!withheld && !additions.contains(name)) entries.emplace_back(text);
  }
  for (const auto& [name, value] : additions) entries.push_back(name + "=" + value);
  return entries;
}

std::vector<char*> pointers_to(const Arguments& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

std::string tail_of(const std::string& text) {
  return text.size() <= kMaxDescribedBytes ? text : "..." + text.substr(text.size() - kMaxDescribedBytes);
}

}  // namespace

std::string Outcome::describe() const {
  std::string text = timed_out     ? "timed out"
                     : signal != 0 ? "killed by signal " + std::to_string(signal)
                                   : "status " + std::to_string(status);
  if (!out.empty()) text += "\nstdout: " + tail_of(out);
  if (!err.empty()) text += "\nstderr: " + tail_of(err);
  return text;
}

Process::Process(const Arguments& command, const ProcessOptions& options)
    : timeout_(options.timeout), out_(memory_file()), err_(memory_file()) {
  if (options.keep_input_open) {
    int ends[2];
    checked(pipe2(ends, O_CLOEXEC), "pipe2");
    child_input_ = ends[0];
    input_ = ends[1];
  } else {
    child_input_ = memory_file();
    write_all(child_input_, options.input);
    lseek(child_input_, 0, SEEK_SET);
  }
  const Arguments environment = environment_with(options.environment);
  const std::vector<char*> argv = pointers_to(command);
  const std::vector<char*> envp = pointers_to(environment);

  pid_ = checked(fork(), "fork");
  // On both sides, so that the group exists whichever runs first.
  setpgid(pid_, pid_);
  if (pid_ != 0) return;

  // A failed assertion runs no destructor.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  reset_signals();
  dup2(child_input_, STDIN_FILENO);
  dup2(out_, STDOUT_FILENO);
  dup2(err_, STDERR_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  if (options.directory.empty() || chdir(options.directory.c_str()) == 0) {
    execvpe(argv[0], argv.data(), envp.data());
  }
  dprintf(STDERR_FILENO, "cannot run %s: %m\n", argv[0]);
  _exit(kCannotRunStatus);
}

Process::~Process() {
  kill(-pid_, SIGKILL);
  if (!outcome_) waitpid(pid_, nullptr, 0);
  for (const int descriptor : {input_, child_input_, out_, err_}) close(descriptor);
}

bool Process::ends_within(Duration limit) const {
  const int process = checked(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)), "pidfd_open");
  pollfd watched{.fd = process, .events = POLLIN};
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(limit).count();
  const bool ended = TEMP_FAILURE_RETRY(poll(&watched, 1, static_cast<int>(milliseconds))) == 1;
  close(process);
  return ended;
}

bool Process::running() const { return !outcome_ && !ends_within(Duration::zero()); }

void Process::signal(int number) const {
  if (!outcome_) kill(pid_, number);
}

void Process::send(std::string_view text) const { write_all(input_, text); }

void Process::close_input() {
  close(input_);
  input_ = -1;
}

std::string Process::out() const { return contents_of(out_); }
std::string Process::err() const { return contents_of(err_); }

std::string Process::await_line(std::string_view prefix) {
  std::optional<std::string> found;
  const auto found_or_ended = [&] {
    const bool ended = !running();
    const std::string text = out();
    for (std::size_t end = 0; !found && (end = text.find('\n', lines_end_)) != std::string::npos;) {
      const std::string line = text.substr(lines_end_, end - lines_end_);
      if (line.starts_with(prefix)) found = line.substr(prefix.size());
      lines_end_ = end + 1;
    }
    return found || ended;
  };
  if (eventually(found_or_ended, timeout_) && found) return *found;
  signal(SIGKILL);
  throw std::runtime_error("no line starts with '" + std::string{prefix} + "': " + wait().describe());
}

Outcome Process::wait() {
  if (outcome_) return *outcome_;
  const bool timed_out = !ends_within(timeout_);
  if (timed_out) kill(-pid_, SIGKILL);
  int status = 0;
  rusage usage{};
  checked(static_cast<int>(TEMP_FAILURE_RETRY(wait4(pid_, &status, 0, &usage))), "wait4");
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  outcome_ = Outcome{.status = signal != 0 ? 128 + signal : WEXITSTATUS(status),
                     .signal = signal,
                     .timed_out = timed_out,
                     .out = out(),
                     .err = err(),
                     .peak_rss_bytes = usage.ru_maxrss * kKiB};
  return *outcome_;
}

Outcome run(const Arguments& command, const ProcessOptions& options) {
  return Process{command, options}.wait();
}

Arguments concat(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool eventually(const std::function<bool()>& condition, Duration timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(kPollInterval);
  }
  return true;
}

}  // namespace farheap::testing
