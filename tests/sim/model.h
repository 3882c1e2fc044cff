// What every part of the simulator shares: pages whose every byte follows from one value, the way a
// broken promise is reported, and a cipher and a compressor cheap enough for thousands of runs. One thread.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "core/base/fingerprint.h"
#include "core/store/tier/tier_host.h"
#include "core/store/transfer/staged_channel.h"

namespace farheap::sim {

// The product broke a promise.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The product called `fatal`, with this message.
struct Death : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool promise, const char* otherwise) {
  if (!promise) throw Violation(otherwise);
}

// From now on `fatal` throws Death, and messages gather in the vector, which starts empty.
const std::vector<std::string>& capture_messages();

// Zero stands for a page of zeros.
void fill_page(std::byte* page, std::uint64_t value);
bool page_holds(const std::byte* page, std::uint64_t value);

const FingerprintKey& fingerprint_key();

// Masks a page with a count, which it appends.
class ModelCipher final : public PageCipher {
 public:
  std::uint32_t record_bytes() const override { return kPageBytes + sizeof count_; }
  void seal(const std::byte* page, std::byte* record) override;
  bool open(const std::byte* record, std::byte* page) const override;

 private:
  std::uint64_t count_ = 0;
};

// A page's value decides whether it compresses, and to which of a few lengths.
class ModelTierHost : public TierHost {
 public:
  std::size_t compress(const std::byte* page, std::span<std::byte> record) override;
  bool decompress(std::span<const std::byte> record, std::byte* page) override;
  void vacate(std::span<std::byte> pages) override;
  Instant now() override { return {}; }

  static std::size_t length_for(std::uint64_t value);
};

}  // namespace farheap::sim
