#include "tests/sim/model.h"

#include <algorithm>
#include <cstring>

#include "core/base/log.h"
#include "core/base/random.h"

namespace farheap::sim {
namespace {

std::vector<std::string>& messages() {
  static std::vector<std::string> lines;
  return lines;
}

std::uint64_t load(const std::byte* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

void store(std::byte* bytes, std::uint64_t word) { std::memcpy(bytes, &word, sizeof word); }

void mask(const std::byte* from, std::byte* to, std::uint64_t key) {
  for (std::size_t at = 0; at < kPageBytes; at += sizeof key) store(to + at, load(from + at) ^ key);
}

}  // namespace

const std::vector<std::string>& capture_messages() {
  messages().clear();
  set_log_sink({.write = [](std::string_view line) { messages().emplace_back(line); },
                .end_process = [] { throw Death(messages().back()); }});
  return messages();
}

void fill_page(std::byte* page, std::uint64_t value) {
  std::uint64_t word = 0;
  for (std::size_t at = 0; at < kPageBytes; at += sizeof word) store(page + at, word += value);
}

bool page_holds(const std::byte* page, std::uint64_t value) {
  std::uint64_t word = 0;
  std::uint64_t difference = 0;
  for (std::size_t at = 0; at < kPageBytes; at += sizeof word)
    difference |= load(page + at) ^ (word += value);
  return difference == 0;
}

const FingerprintKey& fingerprint_key() {
  static const FingerprintKey key = [] {
    FingerprintKey made{};
    Random random(1);
    for (std::uint64_t& word : made.words) word = random.next();
    for (__uint128_t& word : made.fold) {
      word = random.next();
      word = word << 64 | random.next();
    }
    return made;
  }();
  return key;
}

void ModelCipher::seal(const std::byte* page, std::byte* record) {
  mask(page, record, ++count_);
  store(record + kPageBytes, count_);
}

bool ModelCipher::open(const std::byte* record, std::byte* page) const {
  const std::uint64_t count = load(record + kPageBytes);
  mask(record, page, count);
  return count != 0;
}

std::size_t ModelTierHost::length_for(std::uint64_t value) {
  constexpr std::array<std::size_t, 8> kLengths = {0, 0, 16, 290, 300, 1018, 1300, kMaxRecordBytes};
  return kLengths[value / 2 % kLengths.size()];
}

std::size_t ModelTierHost::compress(const std::byte* page, std::span<std::byte> record) {
  const std::uint64_t value = load(page);
  const std::size_t length = page_holds(page, value) ? length_for(value) : 0;
  if (length == 0) return 0;
  store(record.data(), value);
  store(&record[length - sizeof value], ~value);
  return length;
}

bool ModelTierHost::decompress(std::span<const std::byte> record, std::byte* page) {
  const std::uint64_t value = load(record.data());
  require(record.size() == length_for(value) && load(record.last(sizeof value).data()) == ~value,
          "the decompressor was given what no compressor wrote");
  fill_page(page, value);
  return true;
}

void ModelTierHost::vacate(std::span<std::byte> pages) { std::ranges::fill(pages, std::byte{}); }

}  // namespace farheap::sim
