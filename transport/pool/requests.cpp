#include "transport/pool/requests.h"

#include "core/pool/fields.h"

namespace farheap {
namespace {

// These numbers travel on the wire: add to the end only.
enum class RequestKind : std::uint8_t { kIntroduction = 1, kLane, kHolders, kChange };

std::string as_text(const std::vector<std::byte>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

FieldReader reader_of(std::string_view bytes) { return FieldReader{std::as_bytes(std::span{bytes})}; }

Status malformed() {
  return {Error::kMalformed, "a pool message is malformed; run the same version of farheap on every host"};
}

}  // namespace

std::string encode_request(const PoolRequest& request) {
  FieldWriter writer;
  if (const auto* introduction = std::get_if<Introduction>(&request)) {
    writer.put(RequestKind::kIntroduction);
    return as_text(writer.take()) + to_bulletin(introduction->membership);
  }
  if (const auto* lane = std::get_if<LaneRequest>(&request)) {
    writer.put(RequestKind::kLane);
    writer.put(lane->preferred);
  } else if (const auto* change = std::get_if<Change>(&request)) {
    writer.put(RequestKind::kChange);
    writer.put(change->kind);
    write_member(writer, change->member);
  } else {
    writer.put(RequestKind::kHolders);
  }
  return as_text(writer.take());
}

Result<PoolRequest> decode_request(std::string_view bytes) {
  FieldReader reader = reader_of(bytes);
  const auto finish = [&reader](PoolRequest request) -> Result<PoolRequest> {
    if (!reader.read_exactly()) return malformed();
    return request;
  };
  switch (reader.get<RequestKind>()) {
    case RequestKind::kIntroduction: {
      Result<Membership> membership = decode_membership(reader.rest());
      if (!membership.ok()) return membership.status();
      return PoolRequest{Introduction{std::move(*membership)}};
    }
    case RequestKind::kLane: return finish(LaneRequest{reader.get<std::uint8_t>()});
    case RequestKind::kHolders: return finish(HoldersRequest{});
    case RequestKind::kChange: {
      const auto kind = reader.get<Change::Kind>();
      std::optional<Member> member = read_member(reader);
      if (!member || kind > Change::Kind::kRemove) break;
      if (kind != Change::Kind::kRefresh && member->id == MemberId::kNone) break;
      return finish(Change{kind, std::move(*member)});
    }
  }
  return malformed();
}

std::string to_bulletin(const Membership& membership) { return as_text(encode(membership)); }

Result<Membership> from_bulletin(std::string_view bulletin) {
  return decode_membership(reader_of(bulletin).rest());
}

std::string encode_holders(const std::vector<ClientInfo>& clients) {
  Holders holders;
  for (const ClientInfo& client : clients) {
    if (client.slab_bytes == 0) continue;
    ++holders.count;
    holders.bytes += client.slab_bytes;
    if (holders.named.size() < Holders::kMaxNamed) holders.named.push_back(client);
  }
  FieldWriter writer;
  writer.put(holders.count);
  writer.put(holders.bytes);
  for (const ClientInfo& client : holders.named) {
    writer.put_text(client.name);
    writer.put_text(client.address);
    writer.put(client.slab_bytes);
    writer.put(static_cast<std::uint8_t>(client.connected));
  }
  return as_text(writer.take());
}

Result<Holders> decode_holders(std::string_view bytes) {
  FieldReader reader = reader_of(bytes);
  Holders holders;
  holders.count = reader.get<std::uint64_t>();
  holders.bytes = reader.get<std::uint64_t>();
  while (holders.named.size() < std::min<std::uint64_t>(holders.count, Holders::kMaxNamed)) {
    ClientInfo& client = holders.named.emplace_back();
    client.name = reader.get_text();
    client.address = reader.get_text();
    client.slab_bytes = reader.get<std::uint64_t>();
    client.connected = reader.get<std::uint8_t>() != 0;
  }
  if (!reader.read_exactly()) return malformed();
  return holders;
}

}  // namespace farheap
