#include "core/paging/replacement.h"

#include <bit>
#include <cmath>

namespace farheap {
namespace {

constexpr unsigned kArrivals = static_cast<unsigned>(Arrival::kDemandAgain) + 1;
// Where each class of age, in ticks, and of heat ends.
constexpr std::array<std::uint32_t, 5> kAges = {8, 24, 72, 216, 648};
constexpr std::array<float, 4> kHeats = {0.1F, 0.3F, 0.9F, 2.7F};
static_assert(kArrivals * (kAges.size() + 1) * (kHeats.size() + 1) == ReturnRates::kKinds);

// What a page costs, in faults, if it comes back with others; and how much heat a neighbour adds.
constexpr double kCostInStream = 0.3;
constexpr double kCostAsNeighbour = 0.6;
constexpr float kHeatOfNeighbour = 0.3;

// A tick takes a few microseconds.
constexpr std::uint64_t kMinTickPages = 8;
// A new page is spared while this share of the capacity is evicted, so that it can be used first.
constexpr std::uint64_t kGraceDivisor = 50;
constexpr std::uint64_t kMinGracePages = 512;
// Each run costs a TLB shootdown, so a page may be this much dearer if it makes a run longer.
constexpr float dearest_follower(float bar) { return bar * 1.5F + 0.05F; }
// The bar lags behind a change. It is raised for a search that has passed over so many pages.
constexpr std::uint64_t kPatiencePages = 4096;

template <typename Value, std::size_t size>
unsigned class_of(Value value, const std::array<Value, size>& ends) {
  unsigned index = 0;
  for (const Value end : ends) index += value >= end ? 1 : 0;
  return index;
}

Arrival arrival_of(const PageEntry& entry) { return static_cast<Arrival>(entry.kind % kArrivals); }

// While nothing comes back, as in a scan, the newest pages should leave and those that have shown their
// worth be undisturbed.
ReturnRates::Rates handicaps() {
  constexpr float kForEachAge = 0.01F;
  constexpr std::array<float, kArrivals> kForArrival = {0, 0, 0, 0, 0.1F, 0.1F, 0.3F};
  ReturnRates::Rates rates;
  for (std::size_t kind = 0; kind < rates.size(); ++kind) {
    const std::size_t age = kind / kArrivals / (kHeats.size() + 1);
    rates[kind] = kForEachAge * static_cast<float>(age) + kForArrival[kind % kArrivals];
  }
  return rates;
}

}  // namespace

Replacement::Replacement(PageTable& table) : table_(table), rates_(handicaps()) {}

void Replacement::set_capacity(std::uint64_t pages) {
  if (pages == capacity_) return;
  capacity_ = pages;
  tick_pages_ = std::max(pages / kTicksPerTurnover, kMinTickPages);
  const std::uint64_t grace_pages = std::max(pages / kGraceDivisor, std::min(kMinGracePages, pages / 3));
  grace_ticks_ = static_cast<std::uint32_t>(grace_pages / tick_pages_ + 1);
}

Tile& Replacement::current_tile(Page page) {
  Tile& tile = *table_.tile_of(page);
  tile.age_to(tick_);
  return tile;
}

// Time passes with each departure, and while memory first fills.
void Replacement::pass_time() {
  if (++pages_into_tick_ < tick_pages_) return;
  pages_into_tick_ = 0;
  ++tick_;
  rates_.tick(capacity_);
}

void Replacement::note_arrival(Page page, PageEntry& entry, Arrival arrival) {
  ++arrivals_;
  const bool waited_for = arrival == Arrival::kDemand;
  const std::uint32_t ticks = ticks_away(entry);
  if (waited_for) current_tile(page).returns += 1;
  if (arrival == Arrival::kNeighbour) current_tile(page).returns += kHeatOfNeighbour;
  end_absence(page, entry,
              waited_for                       ? 1
              : arrival == Arrival::kNeighbour ? kCostAsNeighbour
                                               : kCostInStream);
  if (waited_for && ticks < kTicksPerTurnover / 2) arrival = Arrival::kDemandAgain;
  if (arrival == Arrival::kStream && ticks < kTicksPerTurnover) arrival = Arrival::kStreamAgain;
  entry.kind = static_cast<std::uint8_t>(arrival);
}

void Replacement::end_absence(Page page, const PageEntry& entry, double cost) {
  if ((table_.tile_of(page)->away & Tile::bit_of(page)) == 0) return;
  current_tile(page).away &= ~Tile::bit_of(page);
  rates_.on_absence_ended(entry.kind, ticks_away(entry), cost);
}

void Replacement::admit(Page page, PageEntry& entry, Tenure tenure) {
  end_absence(page, entry, 0);  // It could not be written.
  entry.state = PageState::kResident;
  entry.tenure = tenure;
  entry.stamp = stamp();
  ++sizes_[static_cast<std::size_t>(tenure)];
  if (tenure == Tenure::kCold) cold_.add(page);
  if (tenure == Tenure::kStuck) stuck_.add(page);
  if (tenure != Tenure::kOrdinary) return;

  Tile& tile = *table_.tile_of(page);
  if (tile.ordinary == 0) {
    tile.place = static_cast<std::uint32_t>(tiles_.size());
    tiles_.push_back(round_down(page, Tile::kPages));
  }
  tile.ordinary |= Tile::bit_of(page);
  if (evictable() <= most_evictable_) return;
  most_evictable_ = evictable();
  pass_time();
}

void Replacement::withdraw(Page page, const PageEntry& entry) {
  if (entry.state != PageState::kResident) return end_absence(page, entry, 0);
  --sizes_[static_cast<std::size_t>(entry.tenure)];
  if (entry.tenure == Tenure::kCold) cold_.remove(page);
  if (entry.tenure == Tenure::kStuck) stuck_.remove(page);
  if (entry.tenure != Tenure::kOrdinary) return;

  Tile& tile = *table_.tile_of(page);
  if ((tile.ordinary &= ~Tile::bit_of(page)) != 0) return;
  table_.tile_of(tiles_.back())->place = tile.place;
  tiles_[tile.place] = tiles_.back();
  tiles_.pop_back();
}

ReturnRates::Kind Replacement::kind_of(const PageEntry& entry, unsigned warmth) const {
  const std::size_t circumstances = class_of(ticks_since(entry), kAges) * (kHeats.size() + 1) + warmth;
  return static_cast<ReturnRates::Kind>(circumstances * kArrivals + entry.kind % kArrivals);
}

bool Replacement::is_young(const PageEntry& entry) const {
  if (arrival_of(entry) != Arrival::kHinted) return ticks_since(entry) < grace_ticks_;
  return distance_of(entry) < capacity_ / 2;  // As much as one hint may ask for.
}

Replacement::Terms Replacement::terms_after(std::uint64_t passed_over) const {
  const std::uint64_t patience = std::min(kPatiencePages, size_of(Tenure::kOrdinary));
  const auto rounds = static_cast<float>(passed_over) / static_cast<float>(patience);
  if (rounds < 1) return {.rate = rates_.bar() * (1 + rounds)};
  if (rounds < 8) return {.rate = (rates_.bar() + 0.01F) * rounds * rounds};
  return {.rate = HUGE_VALF, .spares_young = rounds < 10};
}

Page Replacement::find_victim() {
  for (std::uint64_t passed_over = 0;; hand_ = 0) {
    if (hand_ % Tile::kPages == 0 || table_.tile_of(hand_) == nullptr) {
      hand_ = tiles_[random_.below(tiles_.size())];
    }
    const Tile& tile = current_tile(hand_);
    const unsigned warmth = class_of(tile.heat(), kHeats);
    const Terms terms = terms_after(passed_over);
    const PageEntry* entries = table_.find(hand_);
    for (std::uint64_t rest = tile.ordinary >> hand_ % Tile::kPages; rest != 0; rest &= rest - 1) {
      const int offset = std::countr_zero(rest);
      ++passed_over;
      if (terms.spares_young && is_young(entries[offset])) continue;
      const ReturnRates::Kind kind = kind_of(entries[offset], warmth);
      rates_.on_seen(kind);
      if (rates_.rate_of(kind) <= terms.rate) return hand_ + offset;
    }
  }
}

bool Replacement::may_follow(Page page) {
  const Tile* tile = table_.tile_of(page);
  if (tile == nullptr || (tile->ordinary & Tile::bit_of(page)) == 0) return false;
  const PageEntry& entry = *table_.find(page);
  if (is_young(entry)) return false;
  const ReturnRates::Kind kind = kind_of(entry, class_of(heat_at(page), kHeats));
  if (rates_.rate_of(kind) > dearest_follower(rates_.bar())) return false;
  rates_.on_seen(kind);
  return true;
}

PageRange Replacement::next_victims(std::uint64_t max_pages) {
  if (size_of(Tenure::kCold) > 0) return withdraw_all(cold_.next_run(max_pages));
  if (tiles_.empty()) return {};
  PageRange victims = PageRange::single(find_victim());
  while (victims.size() < max_pages && may_follow(victims.end)) ++victims.end;
  hand_ = victims.end;
  return withdraw_all(victims);
}

PageRange Replacement::withdraw_all(PageRange pages) {
  for (Page page = pages.begin; page < pages.end; ++page) {
    PageEntry& entry = *table_.find(page);
    withdraw(page, entry);
    entry.state = PageState::kLeaving;
  }
  return pages;
}

void Replacement::note_departure(Page page, PageEntry& entry) {
  if (entry.tenure == Tenure::kOrdinary) {  // Any other was not our choice, and teaches nothing.
    Tile& tile = current_tile(page);
    entry.kind = kind_of(entry, class_of(tile.heat(), kHeats));
    tile.away |= Tile::bit_of(page);
    rates_.on_departure(entry.kind);
  }
  entry.stamp = stamp();
  pass_time();
}

}  // namespace farheap
