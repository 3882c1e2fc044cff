// Decides whether to compress, and how much of the limit the tier should have, from what each choice has
// lately cost. Only the store's thread calls it.
#pragma once

#include <array>
#include <cstdint>

#include "core/base/random.h"
#include "core/settings/settings.h"
#include "core/store/path.h"
#include "core/store/tier/tier_account.h"

namespace farheap {

class TierPolicy {
 public:
  static constexpr float kLeastShare = 1.0F / 128;
  static constexpr float kMostShare = 5.0F / 8;

  enum class Source : std::uint8_t { kTier, kBundle, kUncompressed };

  explicit TierPolicy(When choice) : choice_(choice) {}

  // For each write: whether compressing and unpacking a page costs less than its round trip on the path.
  bool should_compress(const Path& path);
  // For each of its pages: false for most of those in a region whose last few would not compress.
  bool should_try(std::uint32_t region);
  // `length` is zero if it did not compress.
  void on_compressed(std::uint32_t region, std::size_t length, Duration time);
  void on_decompressed(Duration time);
  void on_read(Source source, std::size_t pages, bool is_demand, const Path& path);

  // Moves the share a step, once enough has been read since the last.
  void adapt(TierAccount& account, std::uint64_t records_in_tier, std::uint64_t records_beyond);
  float share() const { return share_; }
  // The path as reads find it, given how many of them the tier answers.
  Path apparent(const Path& path) const;

 private:
  static constexpr std::size_t kRegions = 4096;

  When choice_;
  bool pays_ = false;
  std::uint64_t writes_ = 0;
  std::array<std::uint8_t, kRegions> failures_{};
  Random random_{1};

  // Running means. Times are in nanoseconds for a page.
  float compress_ns_ = 5000;
  float decompress_ns_ = 1200;
  float record_bytes_ = kPageBytes / 3.0F;
  float demand_share_ = 0.25;  // Of the pages read.
  float tier_share_ = 0;

  float share_ = 0.5;
  std::uint64_t reads_ = 0;  // Since the last step.
  // What has been spent lately, in nanoseconds.
  float work_ = 0;         // On this host, for all pages that came and went.
  float path_ = 0;         // On the path, for compressed pages.
  float spared_path_ = 0;  // What those from the tier would have added, uncompressed.
};

}  // namespace farheap
