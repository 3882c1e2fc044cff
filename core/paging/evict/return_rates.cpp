#include "core/paging/evict/return_rates.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace farheap {
namespace {

// Lifetimes, in ticks.
constexpr std::uint32_t kAbsenceLifetime = kTicksPerTurnover;
constexpr std::uint32_t kEvidenceLifetime = kTicksPerTurnover * 4;
constexpr std::uint32_t kCensusLifetime = kTicksPerTurnover / 16;

// Every kind is credited with this much absence for each page of capacity, at this share of the mean rate.
constexpr double kAssumedAbsence = 0.00005;
constexpr double kAssumedShareOfMean = 0.3;

// What looking at one page costs, in faults.
constexpr double kCostOfLooking = 0.003;

// Ends at zero, since arithmetic on tiny numbers is slow.
void fade(double& value, std::uint32_t lifetime) { value = value > 1e-3 ? value * (1 - 1.0 / lifetime) : 0; }

}  // namespace

void ReturnRates::on_absence_ended(Kind kind, std::uint32_t ticks, double cost) {
  Record& record = kinds_[kind];
  const double weight = left_after<kAbsenceLifetime>(ticks);
  record.away = std::max(record.away - weight, 0.0);
  record.cost += weight * cost;
}

void ReturnRates::tick(std::uint64_t capacity) {
  double all_cost = 0;
  double all_absence = 1;
  for (Record& record : kinds_) {
    fade(record.absence, kEvidenceLifetime);
    record.absence += record.away / kTicksPerTurnover;
    fade(record.cost, kEvidenceLifetime);
    fade(record.away, kAbsenceLifetime);
    fade(record.seen, kCensusLifetime);
    all_cost += record.cost;
    all_absence += record.absence;
  }
  const double assumed_absence = kAssumedAbsence * static_cast<double>(capacity + 1);
  const double assumed_cost = assumed_absence * kAssumedShareOfMean * all_cost / all_absence;
  for (std::size_t kind = 0; kind < kKinds; ++kind) {
    const Record& record = kinds_[kind];
    rates_[kind] = handicaps_[kind] +
                   static_cast<float>((record.cost + assumed_cost) / (record.absence + assumed_absence));
  }
  place_bar();
}

void ReturnRates::place_bar() {
  std::array<std::pair<float, double>, kKinds> census;
  std::size_t count = 0;
  double all_seen = 0;
  for (std::size_t kind = 0; kind < kKinds; ++kind) {
    if (kinds_[kind].seen == 0) continue;
    census[count++] = {rates_[kind], kinds_[kind].seen};
    all_seen += kinds_[kind].seen;
  }
  const std::span present = std::span{census}.first(count);
  std::ranges::sort(present);
  double accepted = 0;
  double summed_rates = 0;
  double least_cost = HUGE_VAL;
  for (const auto& [rate, seen] : present) {
    accepted += seen;
    summed_rates += seen * rate;
    const double cost_per_victim = (summed_rates + kCostOfLooking * all_seen) / accepted;
    if (cost_per_victim >= least_cost) break;
    least_cost = cost_per_victim;
    bar_ = rate;
  }
}

}  // namespace farheap
