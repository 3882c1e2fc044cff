// What a node and the network get to see, and what a client with the wrong key gets.
#include <criterion/criterion.h>
#include <fcntl.h>

#include <cinttypes>
#include <cstdio>

#include "core/settings/text.h"
#include "tests/failures/marker.h"
#include "tests/failures/paged_holder.h"
#include "tests/failures/proxy.h"
#include "tests/failures/silence.h"

namespace farheap::testing {
namespace {

bool memory_has_marker(pid_t pid) {
  const std::string process = "/proc/" + std::to_string(pid);
  const Descriptor memory(
      checked(::open((process + "/mem").c_str(), O_RDONLY | O_CLOEXEC), "open the node's memory"));
  const std::string maps = read_file(process + "/maps");
  for (const std::string_view line : split(maps, '\n')) {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    char readable = 0;
    if (std::sscanf(line.data(), "%" SCNx64 "-%" SCNx64 " %c", &begin, &end, &readable) != 3 ||
        readable != 'r')
      continue;
    std::string bytes(end - begin, '\0');
    if (::pread(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(begin)) > 0 &&
        contains(bytes, kMarker)) {
      return true;
    }
  }
  return false;
}

}  // namespace

TestSuite(secrecy, .timeout = 240);

Test(secrecy, the_heap_shows_in_a_node_and_on_the_wire_only_without_encryption) {
  for (const bool encrypt : {false, true}) {
    NodeProcess near({.listen = "shm"});
    NodeProcess far;
    const Proxy proxy(far.url());
    PagedHolder holder(
        {{"FARHEAP_REMOTE", near.url() + "," + proxy.url()}, {"FARHEAP_ENCRYPT", encrypt ? "1" : "0"}});
    for (const char* order : {"fill", "fork", "check", "fill"}) holder.order(order);
    for (NodeProcess* node : {&near, &far}) {
      cr_assert_gt(node->stat().count("used_bytes"), 4 * kMiB);
      cr_assert_eq(memory_has_marker(node->process().pid()), !encrypt);
    }
    cr_assert_eq(proxy.markers_seen() > 0, !encrypt);
    holder.order("leave");
    holder.finish();
  }
}

Test(secrecy, a_wrong_key_leaves_pages_local_with_one_warning) {
  const TemporaryDirectory keys;
  for (const char* name : {"right", "wrong"}) cr_assert_eq(run_farheap({"keygen", keys / name}).status, 0);
  NodeProcess node({.arguments = {"--key-file", keys / "right"}});

  PagedHolder stranger({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_KEY_FILE", keys / "wrong"}});
  for (const char* order : {"fill", "check"}) stranger.order(order);
  const std::string warning = stranger.process().err();
  cr_assert(std::ranges::count(warning, '\n') == 1 && contains(warning, "key"), "%s", warning.c_str());
  cr_assert_eq(node.stat().count("used_bytes"), 0);

  PagedHolder member({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_KEY_FILE", keys / "right"}});
  for (const char* order : {"fill", "fork", "check", "leave"}) member.order(order);
  assert_silent(member.finish().err);
}

}  // namespace farheap::testing
