#include "core/store/tier/tier_policy.h"

#include <algorithm>

namespace farheap {
namespace {

// The tier also takes room from resident pages, so compressing must win clearly before it starts.
constexpr float kAdvantageToStart = 1.5;
// While everything stays in the tier, these keep the path measured.
constexpr std::uint64_t kWritesPerSample = 64;
constexpr std::uint8_t kFreeFailures = 2;
constexpr std::uint8_t kMostFailures = 8;

constexpr float kSampleLifetime = 256;
constexpr float kReadLifetimePages = 8192;
constexpr std::uint64_t kLeastReadsPerStep = 2048;
// Evidence lasts for about two passes over the compressed pages, so that one phase does not decide.
constexpr float kKeptEachStep = 0.97;
// Where waking a thread is slow, a tier that is too large loses more than one that is too small. Faults
// cannot be timed from here, so they are taken to be slow.
constexpr float kSlowHost = 3;
constexpr float kStepUp = 1.0F / 32;
constexpr float kStepDown = -1.0F / 128;
constexpr float kStepIfHarmful = -1.0F / 64;
// A small tier costs about as much as none, and must be able to grow.
constexpr float kClearlyLess = 0.85;
// A record that leaves must be written, and the coldest in the tier are warmer than most beyond it.
constexpr float kMarginOverMean = 2;

float nanoseconds(Duration time) { return static_cast<float>(time.count()); }

// A far longer time means that the thread lost its processor.
void follow_time(float& mean, Duration time) {
  mean += (std::min(nanoseconds(time), 3 * mean + 100) - mean) / kSampleLifetime;
}

}  // namespace

bool TierPolicy::should_compress(const Path& path) {
  if (choice_ != When::kAuto) return choice_ == When::kOn;
  const float round_trip = 2 * nanoseconds(path.page_time) + demand_share_ * nanoseconds(path.latency);
  pays_ = path.is_measured && round_trip > (compress_ns_ + decompress_ns_) * (pays_ ? 1 : kAdvantageToStart);
  return pays_ && ++writes_ % kWritesPerSample != 0;
}

bool TierPolicy::should_try(std::uint32_t region) {
  const std::uint8_t failures = failures_[region % kRegions];
  return choice_ == When::kOn || failures <= kFreeFailures ||
         random_.one_in(1U << (failures - kFreeFailures));
}

void TierPolicy::on_compressed(std::uint32_t region, std::size_t length, Duration time) {
  std::uint8_t& failures = failures_[region % kRegions];
  failures = length > 0 ? 0 : std::min<std::uint8_t>(failures + 1, kMostFailures);
  if (length == 0) return;
  follow_time(compress_ns_, time);
  record_bytes_ += (static_cast<float>(length) - record_bytes_) / kSampleLifetime;
  work_ += compress_ns_;
}

void TierPolicy::on_decompressed(Duration time) { follow_time(decompress_ns_, time); }

void TierPolicy::on_read(Source source, std::size_t pages, bool is_demand, const Path& path) {
  const auto count = static_cast<float>(pages);
  const auto follow = [&](float& share, bool is_of_it) {
    share += ((is_of_it ? 1.0F : 0.0F) - share) * count / kReadLifetimePages;
    if (share < 1e-6F) share = 0;  // Arithmetic on tiny numbers is slow.
  };
  follow(demand_share_, is_demand);
  follow(tier_share_, source == Source::kTier);
  if (source == Source::kUncompressed) return;
  reads_ += pages;
  work_ += count * (kSlowHost * nanoseconds(is_demand ? kFaultWork + kPageWork : kPageWork) + decompress_ns_);
  // A bundle is seldom wanted whole.
  const float bundles = is_demand ? 1 : std::min(2 * record_bytes_ / kPageBytes, 1.0F);
  (source == Source::kTier ? spared_path_ : path_) +=
      count * ((is_demand ? nanoseconds(path.latency) : 0) + bundles * nanoseconds(path.page_time));
}

void TierPolicy::adapt(TierAccount& account, std::uint64_t records_in_tier, std::uint64_t records_beyond) {
  if (reads_ < std::max(kLeastReadsPerStep, (records_in_tier + records_beyond) / 16)) return;
  const auto pages = static_cast<float>(account.used_bytes) / kPageBytes;
  const auto beyond = static_cast<float>(records_beyond);
  // A working set that would just fit in the tier's room is better off resident.
  const bool harms = (1 - account.distances.spared_by(pages)) * (work_ + path_ + spared_path_) <
                     kClearlyLess * (work_ + path_);
  // One page more for the tier spares several records the path, and is one resident page less.
  const float gain = (kPageBytes / record_bytes_ - 1) * path_ / (beyond + 1);
  const float span = pages / 2 + beyond / 8 + 1;
  const float loss = account.distances.spared_by(span) / span * work_;
  const float step = harms ? kStepIfHarmful : kMarginOverMean * gain > loss ? kStepUp : kStepDown;
  share_ = std::clamp(share_ + step, kLeastShare, kMostShare);
  reads_ = 0;
  for (float* cost : {&work_, &path_, &spared_path_}) *cost = *cost > 1 ? *cost * kKeptEachStep : 0;
  account.distances.fade(kKeptEachStep);
}

Path TierPolicy::apparent(const Path& path) const {
  const auto mix = [this](Duration beyond, float in_tier_ns) {
    return Duration{
        static_cast<std::int64_t>((1 - tier_share_) * nanoseconds(beyond) + tier_share_ * in_tier_ns)};
  };
  return {mix(path.latency, decompress_ns_), mix(path.page_time, decompress_ns_), path.is_measured};
}

}  // namespace farheap
