#include "core/budget/shares.h"

#include <algorithm>

namespace farheap {
namespace {

// A process that runs within its share takes no faults, and so looks like an idle one. Its weight falls
// step by step, so that it loses only a little before it faults and has it all back.
constexpr std::int64_t kQuietWeight = 4;
constexpr std::int64_t kBusyWeight = 32;
constexpr Duration kWeightStep = std::chrono::milliseconds{200};

struct Want {
  std::size_t claim;
  std::uint64_t bytes;  // Above the floor.
  std::uint64_t weight;
};

std::uint64_t weight_of(const Claim& claim) {
  return std::clamp(kBusyWeight - claim.quiet_for / kWeightStep, kQuietWeight, kBusyWeight);
}

// Weighted max-min fairness. Returns what is left.
std::uint64_t fill(std::uint64_t left, std::vector<Want> wants, std::vector<std::uint64_t>& shares) {
  std::ranges::sort(wants, {}, [](const Want& want) { return want.bytes / want.weight; });
  std::uint64_t weights = 0;
  for (const Want& want : wants) weights += want.weight;
  for (const Want& want : wants) {
    const auto fair = static_cast<std::uint64_t>(__uint128_t{left} * want.weight / weights);
    const std::uint64_t given = std::min(want.bytes, fair);
    shares[want.claim] += given;
    left -= given;
    weights -= want.weight;
  }
  return left;
}

std::uint64_t excess(std::uint64_t bytes, std::uint64_t over) { return bytes - std::min(bytes, over); }

}  // namespace

std::vector<std::uint64_t> divide_budget(std::uint64_t budget_bytes, std::span<const Claim> claims) {
  std::vector<std::uint64_t> shares(claims.size());
  std::uint64_t floors = 0;
  std::vector<Want> wants(claims.size());
  for (std::size_t index = 0; index < claims.size(); ++index) {
    const Claim& claim = claims[index];
    floors += shares[index] = claim.floor_bytes;
    wants[index] = {index, excess(std::min(claim.need_bytes, claim.ceiling_bytes), claim.floor_bytes),
                    weight_of(claim)};
  }
  const std::uint64_t surplus = fill(excess(budget_bytes, floors), wants, shares);
  for (Want& want : wants) want.bytes = excess(claims[want.claim].ceiling_bytes, shares[want.claim]);
  fill(surplus / 2, wants, shares);
  return shares;
}

}  // namespace farheap
