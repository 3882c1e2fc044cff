// Who allocates an shm slab. The kernel charges a page to whoever does, so it must be the node.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/transport/every_transport.h"
#include "transport/client/session/handshake.h"

namespace farheap::testing {
namespace {

constexpr std::uint64_t kBlockBytes = 512;

Link open_session(Rig& rig) {
  Link link = must(reach(must(resolve(rig.url())).front(), {}, patiently()));
  must(link.call(wire::Open{}, patiently()));
  return link;
}

std::uint64_t allocated_bytes(const Descriptor& file) {
  struct stat facts{};
  checked(::fstat(file.get(), &facts), "fstat");
  return facts.st_blocks * kBlockBytes;
}

// For this thread, and those that it starts.
void refuse_to_populate() {
  std::array<sock_filter, 6> code{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ, MADV_POPULATE_WRITE, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOMEM),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{.len = code.size(), .filter = code.data()};
  checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  checked(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "prctl");
}

}  // namespace

TestSuite(allocation, .timeout = 120);

Test(allocation, a_slab_has_all_its_pages_when_it_is_granted_and_a_write_adds_none) {
  Rig rig{Transport::kShm};
  rig.node_options.capacity_bytes = kGiB;
  Link link = open_session(rig);
  std::uint64_t lent = 0;
  for (const std::uint64_t bytes : {64 * kMiB, kMinSlabBytes, 3 * kMiB + kPageBytes}) {
    Descriptor file;
    const wire::Granted slab = must(link.call(wire::GrantSlab{.bytes = bytes}, patiently(), &file));
    const std::uint64_t allocated = allocated_bytes(file);
    lent += bytes;
    cr_assert_geq(allocated, lent);
    const std::vector<std::byte> data(bytes);
    cr_assert_eq(::pwrite(file.get(), data.data(), bytes, static_cast<off_t>(slab.address)),
                 std::ssize(data));
    cr_assert_eq(allocated_bytes(file), allocated);
  }
}

Test(allocation, memory_that_the_kernel_refuses_is_a_lack_of_room) {
  refuse_to_populate();
  Rig rig{Transport::kShm};
  const Client client = rig.client();
  ASSERT_FAILS(client.session->grant_slab(kMiB, patiently()).status(), Error::kNoRoom, "no memory left");
  cr_assert_eq(must(client.session->query_stats(patiently())).used_bytes, 0);
}

Test(allocation, a_request_behind_a_grant_is_answered_behind_it) {
  Rig rig{Transport::kShm};
  Link link = open_session(rig);
  link.prepend(wire::GrantSlab{.bytes = Rig::kCapacityBytes});
  // A call takes the first reply for its own.
  link.prepend(wire::QueryStats{});
  Descriptor file;
  cr_assert_eq(must(link.call(wire::GrantSlab{}, patiently(), &file)).bytes, Rig::kCapacityBytes);
  cr_assert(file.valid());
}

Test(allocation, a_client_that_leaves_before_its_grant_leaves_nothing) {
  Rig rig{Transport::kShm};
  open_session(rig).tell(wire::GrantSlab{.bytes = Rig::kCapacityBytes});
  cr_assert(eventually([&] { return rig.node().stats().clients == 0; }));
  rig.client().slab(Rig::kCapacityBytes);
}

}  // namespace farheap::testing
