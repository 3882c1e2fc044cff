#include "core/pool/log_layout.h"

#include <algorithm>
#include <cstring>

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

namespace farheap {
namespace {

std::uint64_t checksum_of(std::span<const std::byte> sealed) {
  const auto covered = sealed.subspan(sizeof(PayloadHeader::checksum));
  return XXH64(covered.data(), covered.size(), 0);
}

bool points_into(const LogHead& head, std::uint32_t lane) {
  return std::ranges::any_of(head.words, [lane](std::uint64_t packed) {
    const AcceptorWord word = AcceptorWord::unpack(packed);
    return word.accepted != 0 && word.lane() == lane;
  });
}

}  // namespace

std::size_t seal_payload(const AcceptorWord& word, std::span<const std::byte> payload,
                         std::span<std::byte> buffer) {
  const std::size_t sealed_bytes = sizeof(PayloadHeader) + payload.size();
  CHECK(sealed_bytes <= buffer.size());
  PayloadHeader header{.slot = word.slot,
                       .ballot = static_cast<std::uint16_t>(word.accepted),
                       .bytes = static_cast<std::uint16_t>(payload.size())};
  std::memcpy(buffer.data(), &header, sizeof header);
  std::memcpy(buffer.data() + sizeof header, payload.data(), payload.size());
  header.checksum = checksum_of(buffer.first(sealed_bytes));
  std::memcpy(buffer.data(), &header, sizeof header);
  return sealed_bytes;
}

std::optional<std::span<const std::byte>> open_payload(const AcceptorWord& word,
                                                       std::span<const std::byte> buffer) {
  PayloadHeader header;
  CHECK(buffer.size() >= sizeof header);
  std::memcpy(&header, buffer.data(), sizeof header);
  if (header.slot != word.slot || header.ballot != word.accepted) return std::nullopt;
  if (header.bytes > buffer.size() - sizeof header) return std::nullopt;
  if (header.checksum != checksum_of(buffer.first(sizeof header + header.bytes))) return std::nullopt;
  return buffer.subspan(sizeof header, header.bytes);
}

std::optional<std::uint32_t> LaneTable::lend(std::uint64_t writer, std::uint32_t preferred,
                                             const LogHead& head) {
  for (std::uint32_t step = 0; step < kLogLanes; ++step) {
    const auto lane = static_cast<std::uint32_t>((preferred + step) % kLogLanes);
    if (writers_[lane] || points_into(head, lane)) continue;
    writers_[lane] = writer;
    return lane;
  }
  return std::nullopt;
}

void LaneTable::take_back(std::uint64_t writer) {
  for (std::optional<std::uint64_t>& holder : writers_) {
    if (holder == writer) holder.reset();
  }
}

}  // namespace farheap
