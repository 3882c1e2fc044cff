#include "preload/runtime/credentials.h"

#include <sys/types.h>

#include <array>

#include "preload/guest/raw.h"

namespace farheap::credentials {
namespace {

struct Identity {
  std::array<uid_t, 3> users{};  // Real, effective and saved.
  std::array<gid_t, 3> groups{};
  std::array<gid_t, 256> more_groups{};
  long more_group_count = 0;  // Zero if they do not fit.

  bool operator==(const Identity&) const = default;
};

constinit Identity recorded;

Identity current() {
  Identity identity;
  auto& [users, groups, more_groups, more_group_count] = identity;
  raw::call(SYS_getresuid, users.data(), &users[1], &users[2]);
  raw::call(SYS_getresgid, groups.data(), &groups[1], &groups[2]);
  more_group_count = std::max(raw::call(SYS_getgroups, more_groups.size(), more_groups.data()), 0L);
  return identity;
}

}  // namespace

void record() { recorded = current(); }

void follow() {
  if (current() == recorded) return;
  const auto& [users, groups, more_groups, more_group_count] = recorded;
  raw::call(SYS_setresuid, -1, 0, -1);  // The program may have set root aside only for a while.
  raw::call(SYS_setgroups, more_group_count, more_groups.data());
  raw::call(SYS_setresgid, groups[0], groups[1], groups[2]);
  raw::call(SYS_setresuid, users[0], users[1], users[2]);
}

}  // namespace farheap::credentials
