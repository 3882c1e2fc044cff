// Whatever a peer sends, the pool's parsers refuse it or give something that can be used and sent on.
#include "core/pool/follower.h"
#include "transport/pool/requests.h"

namespace farheap {
namespace {

void use(const Membership& membership, const Change& change) {
  const std::vector<Health> health(membership.members.size(), Health::kAlive);
  const Result<Membership> next = next_version(membership, change, health);
  if (next.ok()) CHECK(*from_bulletin(to_bulletin(*next)) == *next);
}

Membership sample_pool() {
  std::vector<Member> founders;
  for (std::uint16_t id = 1; id <= 3; ++id) founders.push_back({MemberId{id}, {.host = "n", .port = id}});
  return *found_pool(1, founders);
}

}  // namespace
}  // namespace farheap

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace farheap;
  const std::string_view bytes{reinterpret_cast<const char*>(data), size};
  const Membership pool = sample_pool();
  if (const Result<PoolRequest> request = decode_request(bytes); request.ok()) {
    CHECK(decode_request(encode_request(*request)).ok());
    if (const auto* change = std::get_if<Change>(&*request)) use(pool, *change);
  }
  if (const Result<Holders> holders = decode_holders(bytes); holders.ok())
    CHECK(holders->named.size() <= holders->count);

  // As differences from a valid version, which gets past the first checks at once.
  std::string bulletin = to_bulletin(pool);
  for (std::size_t index = 0; index + 1 < size; index += 2)
    bulletin[data[index] % bulletin.size()] = bytes[index + 1];
  if (const Result<Membership> membership = from_bulletin(bulletin); membership.ok()) use(*membership, {});
  PoolFollower{}.absorb(std::as_bytes(std::span{bulletin}));
  return 0;
}
