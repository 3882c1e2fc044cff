#include "transport/host/memory_limit.h"

#include <criterion/criterion.h>
#include <sys/stat.h>

#include "core/base/units.h"
#include "tests/support/files.h"
#include "transport/host/cgroup.h"

namespace farheap {
namespace {

constexpr const char* kV2Mount = "30 25 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
constexpr const char* kV1Mounts =
    "37 36 0:33 / /cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 / /mem rw - cgroup cgroup rw,memory\n";
constexpr const char* kV1Unlimited = "9223372036854771712\n";

using Files = std::initializer_list<std::pair<std::string, std::string>>;

// Asks about a process's directory in /proc, whose `root` holds the cgroup file systems.
template <typename Question>
auto answer_with(Files files, Question question) {
  const testing::TemporaryDirectory process;
  for (const auto& [name, contents] : files) {
    for (std::size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
      mkdir((process / name.substr(0, end)).c_str(), 0700);
    }
    testing::write_file(process / name, contents);
  }
  return question(process.path());
}

std::optional<std::uint64_t> limit_with(Files files) { return answer_with(files, cgroup_limit_bytes); }
std::optional<std::size_t> quota_with(Files files) { return answer_with(files, cpu_quota_of); }

}  // namespace

TestSuite(memory_limit, .timeout = 30);

Test(memory_limit, v2_takes_the_tightest_limit_up_the_tree) {
  cr_expect(limit_with({{"cgroup", "0::/job/step/task\n"},
                        {"mountinfo", kV2Mount},
                        {"root/cg/job/step/task/memory.max", "max\n"},
                        {"root/cg/job/step/memory.max", "3000\n"},
                        {"root/cg/job/memory.max", "2000\n"},
                        {"root/cg/other/memory.max", "1\n"}}) == 2000);
}

Test(memory_limit, v2_counts_the_throttling_limit_too) {
  cr_expect(limit_with({{"cgroup", "0::/\n"},
                        {"mountinfo", kV2Mount},
                        {"root/cg/memory.max", "2000\n"},
                        {"root/cg/memory.high", "1500\n"}}) == 1500);
}

Test(memory_limit, v1_wins_where_it_has_the_controller) {
  cr_expect(limit_with({{"cgroup", "4:memory:/a:b/c\n1:cpu:/\n0::/\n"},
                        {"mountinfo", std::string(kV2Mount) + kV1Mounts},
                        {"root/cg/memory.max", "1\n"},
                        {"root/mem/a:b/c/memory.limit_in_bytes", kV1Unlimited},
                        {"root/mem/a:b/memory.limit_in_bytes", "4096\n"}}) == 4096);
}

Test(memory_limit, a_cpu_quota_is_found_likewise) {
  cr_expect(quota_with({{"cgroup", "0::/pod/box/task\n"},
                        {"mountinfo", kV2Mount},
                        {"root/cg/pod/box/task/cpu.max", "max 100000\n"},
                        {"root/cg/pod/box/cpu.max", "450000 100000\n"},
                        {"root/cg/pod/cpu.max", "400000 50000\n"}}) == 4);
  cr_expect(quota_with({{"cgroup", "4:memory:/\n1:cpu:/box\n"},
                        {"mountinfo", kV1Mounts},
                        {"root/cpu/box/cpu.cfs_quota_us", "600000\n"},
                        {"root/cpu/box/cpu.cfs_period_us", "100000\n"},
                        {"root/cpu/cpu.cfs_quota_us", "-1\n"},
                        {"root/cpu/cpu.cfs_period_us", "100000\n"}}) == 6);
  cr_expect(
      !quota_with({{"cgroup", "0::/\n"}, {"mountinfo", kV2Mount}, {"root/cg/cpu.max", "max 100000\n"}}));
}

Test(memory_limit, a_container_sees_its_own_cgroup_at_the_mount_point) {
  cr_expect(limit_with({{"cgroup", "4:memory:/docker/abc\n"},
                        {"mountinfo", "40 36 0:36 /docker/abc /my\\040mem ro - cgroup cgroup rw,memory\n"},
                        {"root/my mem/memory.limit_in_bytes", "8192\n"}}) == 8192);
}

Test(memory_limit, no_limit_and_no_cgroup_both_leave_the_ram) {
  cr_expect_not(limit_with({{"cgroup", "4:memory:/\n"},
                            {"mountinfo", kV1Mounts},
                            {"root/mem/memory.limit_in_bytes", kV1Unlimited}})
                    .has_value());
  cr_expect_not(limit_with({}).has_value());
  cr_expect_eq(host_memory_bytes_of("/nonexistent"), ram_bytes());
  cr_expect_gt(ram_bytes(), 64 * kMiB);
}

}  // namespace farheap
