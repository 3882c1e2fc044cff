// Runs cases under farheap, each with a fresh node, and prints one TAP line for each.
#include <fnmatch.h>
#include <getopt.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <sstream>

#include "tests/semantics/verdict.h"
#include "tests/support/product.h"

namespace farheap::testing {
namespace {

constexpr const char* kUsage =
    R"(usage: matrix [OPTIONS] [PATTERN...]      for example: matrix --over tcp 'fork/*' mlock
  --over shm|tcp|rdma|native    where pages go (shm); native checks the cases themselves
  --eviction auto|move|protect  the route by which they leave (auto)
  --agent ABSOLUTE_PATH         another build of farheap-agent, such as a sanitized one
  --encrypt                     with FARHEAP_ENCRYPT
  --compress                    with FARHEAP_COMPRESS, and four pager threads
  --small                       a sixteenth of the sizes, with 4M local in place of 32M
  --swap                        with huge pages for all, and swap; in the guest only
  --ordinary-user               as nobody, with only /dev/userfaultfd; in the guest only
)";

struct Options {
  std::string over = "shm";
  std::string eviction = "auto";
  std::string agent;
  bool encrypt = false;
  bool compress = false;
  bool small = false;
  bool swap = false;
  bool ordinary_user = false;
  Arguments patterns;
};

struct Finding {
  bool ok = true;
  std::string detail;  // Why it failed or, if it is ok, why it was skipped.
};

bool matches(const std::string& name, const Arguments& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
           fnmatch(("*/" + pattern).c_str(), name.c_str(), 0) == 0;
  });
}

bool kernel_can_move_pages() {
  utsname system{};
  uname(&system);
  return strverscmp(system.release, "6.8") >= 0;
}

std::string last_line(std::string text) {
  if (text.ends_with('\n')) text.pop_back();
  return text.substr(text.rfind('\n') + 1);
}

class Matrix {
 public:
  explicit Matrix(const Options& options)
      : options_(options),
        program_(options.small ? "tests/semantics/semantics-small" : "tests/semantics/semantics") {
    // The build may lie where only its owner can go.
    if (options.ordinary_user || !options.agent.empty()) use_copy(options.agent);
    if (options.ordinary_user) prepare_ordinary_user();
    if (options.swap) turn_on_huge_pages_and_swap();
  }

  Arguments cases() const {
    Arguments names;
    std::istringstream listing{run({root_ + program_, "--list"}).out};
    for (std::string name; listing >> name;) {
      if (options_.patterns.empty() || matches(name, options_.patterns)) names.push_back(name);
    }
    return names;
  }

  Finding check(const std::string& name) const {
    if (options_.over == "native") return check_natively(name);
    if (options_.eviction == "move" && !kernel_can_move_pages()) return {true, "UFFDIO_MOVE needs Linux 6.8"};

    const TemporaryDirectory directory;
    const PagedOutcome outcome = run_under_farheap(name, directory);
    if (outcome.status == kSkipped) {
      const Finding native = check_natively(name);
      return native.detail.empty() ? Finding{false, "skipped only under farheap: " + outcome.err} : native;
    }
    if (outcome.status == kDocumentedLimit && matches(name, documented_limits_))
      return {true, last_line(outcome.err)};
    // docs/compatibility.md has this limit of the copying route.
    if (options_.eviction != "move" && matches(name, replacing_inline_) && outcome.signal == SIGBUS &&
        contains(outcome.err, "an inline system call replaced the mapping"))
      return {true, "documented limit: " + last_line(outcome.err)};
    if (outcome.status != kPassed || !outcome.out.empty()) return {false, outcome.describe()};
    if (options_.eviction != "move" && matches(name, with_ring_from_the_start_) &&
        contains(outcome.err, "eviction stops while"))
      return {true, "documented limit: " + last_line(outcome.err)};
    if (outcome.total("pages_evicted") == 0) {
      return {false, "none of " + std::to_string(outcome.reports.size()) + " reports shows an eviction; " +
                         outcome.describe()};
    }
    const std::string witnessed = read_file(directory / "witness");
    if (witnessed[kUsedBallast] != 0 && witnessed[kOwnPageWasAbsent] == 0)
      return {false, "only its ballast was seen to be evicted"};
    return {};
  }

 private:
  // The library starts the agent that lies beside it.
  void use_copy(const std::string& agent) {
    const Outcome copy =
        run({"sh", "-ec",
             R"(cp --parents tools/farheap preload/libfarheap.so tests/semantics/lib*.so "$1" "$0"
                                 cp "$2" "$0/preload/farheap-agent"; chmod -R a+rX "$0")",
             copy_.path(), program_, agent.empty() ? "preload/farheap-agent" : agent},
            {.directory = root_});
    if (copy.status != 0) throw std::runtime_error(copy.describe());
    root_ = copy_ / "";
  }

  static void turn_on_huge_pages_and_swap() {
    if (rdma_address().empty()) throw std::runtime_error("--swap changes the host: use tests/lab/in-guest");
    const Outcome outcome =
        run({"sh", "-ec", R"(PATH=$PATH:/sbin; echo always >/sys/kernel/mm/transparent_hugepage/enabled
        modprobe zram; echo 256M >/sys/block/zram0/disksize; mkswap /dev/zram0; /run/busybox swapon /dev/zram0)"});
    if (outcome.status != 0) throw std::runtime_error(outcome.describe());
  }

  void prepare_ordinary_user() {
    if (rdma_address().empty())
      throw std::runtime_error("--ordinary-user changes a device's mode: use tests/lab/in-guest");
    checked(chmod("/dev/userfaultfd", 0666), "/dev/userfaultfd");
    as_user_ = {"prlimit",        "--memlock=8388608", "setpriv",
                "--reuid=nobody", "--regid=nogroup",   "--clear-groups"};
  }

  Arguments command_for(const std::string& name) const {
    return {root_ + program_, name.substr(name.find('/') + 1)};
  }

  Finding check_natively(const std::string& name) const {
    const Outcome outcome = run(concat(as_user_, command_for(name)));
    if (outcome.status == kSkipped) return {true, last_line(outcome.err)};
    return outcome.status == kPassed ? Finding{} : Finding{false, outcome.describe()};
  }

  PagedOutcome run_under_farheap(const std::string& name, const TemporaryDirectory& directory) const {
    const NodeProcess node{{.listen = options_.over,
                            .capacity = options_.small ? "512M" : "2G",
                            .arguments = options_.ordinary_user ? Arguments{"--insecure"} : Arguments{}}};
    write_file(directory / "witness", std::string(kWitnessBytes, '\0'));
    checked(chmod((directory / "witness").c_str(), 0666), directory.path());
    checked(chmod(directory.path().c_str(), 0777), directory.path());
    const ProcessOptions options{.environment = {{"FARHEAP_LOCAL", options_.small ? "4M" : "32M"},
                                                 {"FARHEAP_REMOTE", node.url()},
                                                 {"FARHEAP_EVICTION", options_.eviction},
                                                 {"FARHEAP_ENCRYPT", options_.encrypt ? "1" : "0"},
                                                 {"FARHEAP_COMPRESS", options_.compress ? "1" : "auto"},
                                                 {"FARHEAP_THREADS", options_.compress ? "4" : "auto"},
                                                 {"FARHEAP_REPORT", directory / "report"},
                                                 {"SEMANTICS_WITNESS", directory / "witness"}},
                                 .timeout = 2 * kPatience};
    const Arguments prefix = concat(as_user_, {root_ + "tools/farheap", "run", "--"});
    return {run(concat(prefix, command_for(name)), options), read_reports(directory / "report")};
  }

  const Arguments documented_limits_{"proc_self_mem", "futex_wake_op", "futex_pi"};
  const Arguments replacing_inline_{"munmap_raw_syscall", "mremap_raw_syscall", "inline_mremap_*",
                                    "inline_map_fixed"};
  const Arguments with_ring_from_the_start_{"io_uring", "io_uring_registered", "io_uring_registered_fork"};

  Options options_;
  std::string program_;
  std::string root_ = build_path("");
  Arguments as_user_;
  TemporaryDirectory copy_;
};

std::optional<Options> parse_options(int argc, char** argv) {
  static constexpr std::array<option, 9> kFlags{{{"over", required_argument, nullptr, 'o'},
                                                 {"eviction", required_argument, nullptr, 'e'},
                                                 {"agent", required_argument, nullptr, 'a'},
                                                 {"encrypt", no_argument, nullptr, 'c'},
                                                 {"compress", no_argument, nullptr, 'z'},
                                                 {"small", no_argument, nullptr, 's'},
                                                 {"swap", no_argument, nullptr, 'w'},
                                                 {"ordinary-user", no_argument, nullptr, 'u'}}};
  Options options;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kFlags.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'o': options.over = optarg; break;
      case 'e': options.eviction = optarg; break;
      case 'a': options.agent = optarg; break;
      case 'c': options.encrypt = true; break;
      case 'z': options.compress = true; break;
      case 's': options.small = true; break;
      case 'w': options.swap = true; break;
      case 'u': options.ordinary_user = true; break;
      default: return std::nullopt;
    }
  }
  options.patterns.assign(argv + optind, argv + argc);
  return options;
}

int run_matrix(const Options& options) {
  const Matrix matrix{options};
  const Arguments cases = matrix.cases();
  if (cases.empty()) throw std::runtime_error("no case matches");
  std::printf("1..%zu\n", cases.size());
  bool all_ok = true;
  for (const std::string& name : cases) {
    const auto start = std::chrono::steady_clock::now();
    const Finding finding = matrix.check(name);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    const char* const separator = finding.detail.empty() ? "" : finding.ok ? " # SKIP " : "\n";
    std::printf("%s - %s (%.1f s)%s%s\n", finding.ok ? "ok" : "not ok", name.c_str(), took.count(), separator,
                finding.detail.c_str());
    std::fflush(stdout);
    all_ok &= finding.ok;
  }
  return all_ok ? kPassed : kFailed;
}

}  // namespace
}  // namespace farheap::testing

int main(int argc, char** argv) try {
  if (const auto options = farheap::testing::parse_options(argc, argv)) return run_matrix(*options);
  std::fputs(farheap::testing::kUsage, stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "matrix: %s\n", error.what());
  return kFailed;
}
