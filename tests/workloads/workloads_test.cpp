// Real programs give their usual results under farheap, inside the promised memory.
#include <criterion/criterion.h>

#include <algorithm>
#include <stdexcept>

#include "tests/support/product.h"

namespace farheap::testing {
namespace {

constexpr std::uint64_t kPromisedSlackBytes = 16 * kMiB;
constexpr std::uint64_t kMaxUnmanagedPercent = 15;
constexpr Duration kTimeout = std::chrono::minutes{12};

// The rest of the line that holds `label`, or nothing.
std::string value_after(const std::string& text, std::string_view label) {
  const std::size_t at = text.find(label);
  if (at == std::string::npos) return {};
  const std::size_t start = at + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

// Mapped files count in a process's RSS but cannot be paged. Zero until it starts and once it has ended.
std::uint64_t mapped_file_bytes(const std::string& pid_file) {
  try {
    const std::string status =
        read_file("/proc/" + std::to_string(std::stoi(read_file(pid_file))) + "/status");
    return std::stoull(value_after(status, "RssFile:")) * kKiB;
  } catch (const std::exception&) {
    return 0;
  }
}

// Runs the program under `time`, and leaves its process id and its peak in `directory`.
Arguments measuring_prefix(const TemporaryDirectory& directory, Launch launch) {
  return concat({"/usr/bin/time", "-f", "%M", "-o", directory / "peak", "sh", "-c",
                 R"(echo $$ >"$0"; exec "$@")", directory / "pid"},
                launch_prefix(launch));
}

void check_workload(const std::string& name, unsigned percent_local, const std::string& over, Launch launch) {
  const std::string script = source_path("tests/workloads/" + name + ".sh");
  const std::uint64_t native_bytes =
      std::stoull(value_after(read_file(script), "# Peak anonymous MiB: ")) * kMiB;
  const std::uint64_t limit_bytes = round_down(native_bytes * percent_local / 100, kMiB);
  const NodeProcess node{{.listen = over, .capacity = "4G"}};
  const TemporaryDirectory directory;

  Process job{concat({script}, measuring_prefix(directory, launch)),
              {.environment = {{"FARHEAP_LOCAL", std::to_string(limit_bytes / kMiB) + "M"},
                               {"FARHEAP_REMOTE", node.url()},
                               {"FARHEAP_REPORT", directory / "report"}}}};
  std::uint64_t file_bytes = 0;
  const auto ended = [&] {
    file_bytes = std::max(file_bytes, mapped_file_bytes(directory / "pid"));
    return !job.running();
  };
  cr_assert(eventually(ended, kTimeout), "%s hangs: %s", name.c_str(), job.err().c_str());

  const PagedOutcome outcome{job.wait(), read_reports(directory / "report")};
  cr_assert(outcome.status == 0, "%s", outcome.describe().c_str());
  cr_assert(outcome.out == value_after(read_file(script), "# Digest: ") + "\n", "%s",
            outcome.describe().c_str());
  cr_assert(outcome.total("pages_evicted") > 0 && outcome.total("pages_fetched") > 0, "nothing was paged: %s",
            outcome.describe().c_str());

  const std::uint64_t unmanaged_bytes = outcome.largest("unmanaged_bytes");
  const std::uint64_t peak_bytes = std::stoull(read_file(directory / "peak")) * kKiB;
  cr_expect(unmanaged_bytes * 100 <= native_bytes * kMaxUnmanagedPercent, "%lu of %lu MiB are unmanaged",
            unmanaged_bytes / kMiB, native_bytes / kMiB);
  cr_expect(peak_bytes <= limit_bytes + kPromisedSlackBytes + file_bytes + unmanaged_bytes,
            "peak RSS %lu MiB with a limit of %lu, %lu of files and %lu unmanaged", peak_bytes / kMiB,
            limit_bytes / kMiB, file_bytes / kMiB, unmanaged_bytes / kMiB);
}

}  // namespace

// clang-format off
#define AT_A_QUARTER(name)                                                                            \
  Test(quarter_tcp_run, name) { check_workload(#name, 25, "tcp", Launch::kFarheapRun); }              \
  Test(quarter_shm_run, name) { check_workload(#name, 25, "shm", Launch::kFarheapRun); }              \
  Test(quarter_tcp_preload, name) { check_workload(#name, 25, "tcp", Launch::kBarePreload); }         \
  Test(quarter_shm_preload, name) { check_workload(#name, 25, "shm", Launch::kBarePreload); }
#define AT_HALF(name) Test(half, name) { check_workload(#name, 50, "shm", Launch::kFarheapRun); }
// clang-format on

AT_A_QUARTER(memcached)
AT_A_QUARTER(numpy)
AT_A_QUARTER(sort)

AT_HALF(java)
AT_HALF(memcached)
AT_HALF(node)
AT_HALF(numpy)
AT_HALF(python)
AT_HALF(redis)
AT_HALF(sort)
AT_HALF(sqlite)

}  // namespace farheap::testing
