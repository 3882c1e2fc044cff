#include "transport/host/eviction_route.h"

#include <criterion/criterion.h>

namespace farheap {
namespace {

bool moves(const RouteFacts& facts) { return reason_against_move(facts).empty(); }

}  // namespace

Test(eviction_route, needs_the_kernel_to_offer_move) {
  cr_expect(moves({.release = "6.8.0-51-generic", .offers_move = true}));
  cr_expect(!moves({.release = "7.9.0"}));
}

Test(eviction_route, avoids_the_crash_with_swap) {
  for (const char* release : {"6.8.0-51-generic", "6.12.36+deb13-amd64", "6.13.40", "6.15.2", "unknown"})
    cr_expect(!moves({.release = release, .offers_move = true, .has_swap = true}), "%s", release);
  for (const char* release : {"6.12.37", "6.16.0-rc7", "6.18.3", "7.0"})
    cr_expect(moves({.release = release, .offers_move = true, .has_swap = true}), "%s", release);
}

Test(eviction_route, avoids_the_spin_on_a_huge_page) {
  for (const char* release : {"6.12.0-55.el10.x86_64", "6.12.117+deb12-amd64", "6.18.200", "7.3.0"})
    cr_expect(!moves({.release = release, .offers_move = true, .has_huge_pages = true}), "%s", release);
  for (const char* release : {"6.12.118", "7.4.0", "8.0.1"})
    cr_expect(moves({.release = release, .offers_move = true, .has_huge_pages = true}), "%s", release);
}

Test(eviction_route, trusts_only_file_systems_that_are_known_to_pin) {
  const std::string local = "/dev/vda / ext4 rw 0 0\nproc /proc proc rw 0 0\n";
  cr_expect(moves({.release = "8.0.0", .offers_move = true, .mounts = local}));
  for (const std::string type : {"nfs4", "fuse.sshfs", "lustre", "one-of-the-future"}) {
    const std::string reason =
        reason_against_move({.release = "8.0.0",
                             .offers_move = true,
                             .mounts = std::string{local}.append("far:/ /home ").append(type) + " rw 0 0\n"});
    cr_expect(reason.ends_with(type + " file system at /home"), "%s", reason.c_str());
  }
}

}  // namespace farheap
