#include "core/paging/evict/replacement.h"

#include <bit>
#include <cmath>
#include <utility>

#include "core/paging/evict/take_order.h"

namespace farheap {
namespace {

// Where each class of age, in ticks, and of heat ends.
constexpr std::array<std::uint32_t, 5> kAges = {8, 24, 72, 216, 648};
constexpr std::array<float, 4> kHeats = {0.1F, 0.3F, 0.9F, 2.7F};
static_assert(kArrivals * (kAges.size() + 1) * (kHeats.size() + 1) == ReturnRates::kKinds);

// What a page costs, in faults, if it comes back with others; and how much heat a neighbour adds.
constexpr double kCostInStream = 0.3;
constexpr double kCostAsNeighbour = 0.6;
constexpr float kHeatOfNeighbour = 0.3;

// Ending a tick costs a few microseconds.
constexpr std::uint64_t kMinTickPages = 8;
// A new page is spared while this share of the capacity arrives, so that it can be used first.
constexpr std::uint64_t kGraceDivisor = 50;
constexpr std::uint64_t kMinGracePages = 512;
// Each run costs a TLB shootdown, so a page may be this much dearer if it makes a run longer.
constexpr float dearest_follower(float bar) { return bar * 1.5F + 0.05F; }
// The bar lags behind a change. It is raised for a search with each round of pages that it passes over.
constexpr std::uint64_t kRoundPages = 4096;
constexpr unsigned kRoundsBeforeAnyRate = 8;

template <typename Value, std::size_t size>
unsigned class_of(Value value, const std::array<Value, size>& ends) {
  unsigned index = 0;
  for (const Value end : ends) index += value >= end ? 1 : 0;
  return index;
}

ReturnRates::Kind kind_of(const PageEntry& entry, unsigned circumstances) {
  return static_cast<ReturnRates::Kind>(circumstances * kArrivals + static_cast<unsigned>(entry.arrival()));
}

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

Replacement::Replacement(PageTable& table) : table_(&table), rates_(handicaps()) {
  candidates_.reserve(TakeOrder::kMaxRuns);
}

void Replacement::set_capacity(std::uint64_t pages) {
  if (pages == capacity_) return;
  capacity_ = pages;
  tick_pages_ = std::max(pages / kTicksPerTurnover, kMinTickPages);
  const std::uint64_t grace_pages = std::max(pages / kGraceDivisor, std::min(kMinGracePages, pages / 3));
  grace_ticks_ = static_cast<std::uint32_t>(grace_pages / tick_pages_ + 1);
}

Tile& Replacement::current_tile(Page page) {
  Tile& tile = *table_->tile_of(page);
  tile.age_to(departures_.tick);
  return tile;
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
  entry.set_history(arrival);
}

void Replacement::end_absence(Page page, const PageEntry& entry, double cost) {
  if ((table_->tile_of(page)->away & Tile::bit_of(page)) == 0) return;
  current_tile(page).away &= ~Tile::bit_of(page);
  rates_.on_absence_ended(kind_of(entry, entry.circumstances()), ticks_away(entry), cost);
}

void Replacement::admit(Page page, PageEntry& entry, Residency residency) {
  end_absence(page, entry, 0);  // For a page that is put back. Any other has been through `note_arrival`.
  table_->admit(entry, residency, admissions_.now());
  ++sizes_[static_cast<std::size_t>(residency)];
  if (residency == Residency::kCold) cold_.add(page);
  if (residency == Residency::kStuck) stuck_.add(page);
  if (residency != Residency::kOrdinary) return;

  Tile& tile = *table_->tile_of(page);
  if (tile.ordinary == 0) {
    tile.place = static_cast<std::uint32_t>(tiles_.size());
    tiles_.push_back(round_down(page, Tile::kPages));
  }
  tile.ordinary |= Tile::bit_of(page);
  admissions_.count_page(tick_pages_);
}

void Replacement::withdraw(Page page, const PageEntry& entry) {
  if (!entry.is(PageState::kResident)) return end_absence(page, entry, 0);
  --sizes_[static_cast<std::size_t>(entry.residency())];
  if (entry.residency() == Residency::kCold) cold_.remove(page);
  if (entry.residency() == Residency::kStuck) stuck_.remove(page);
  if (entry.residency() != Residency::kOrdinary) return;

  Tile& tile = *table_->tile_of(page);
  if ((tile.ordinary &= ~Tile::bit_of(page)) != 0) return;
  table_->tile_of(tiles_.back())->place = tile.place;
  tiles_[tile.place] = tiles_.back();
  tiles_.pop_back();
}

inline unsigned Replacement::circumstances_of(const PageEntry& entry, unsigned warmth) const {
  return class_of(admissions_.since(entry.admitted_at()), kAges) * (kHeats.size() + 1) + warmth;
}

inline bool Replacement::is_young(const PageEntry& entry) const {
  const std::uint32_t age = admissions_.since(entry.admitted_at());
  // One hint may ask for half the capacity.
  return entry.arrival() == Arrival::kHinted ? age * tick_pages_ < capacity_ / 2 : age < grace_ticks_;
}

std::uint64_t Replacement::round_pages() const {
  return std::min(kRoundPages, size_of(Residency::kOrdinary));
}

float Replacement::rate_accepted_after(float rounds) const {
  if (rounds < 1) return rates_.bar() * (1 + rounds);
  return rounds < kRoundsBeforeAnyRate ? (rates_.bar() + 0.01F) * rounds * rounds : HUGE_VALF;
}

// Goes on in the tile that the hand is in, or draws another.
std::optional<Page> Replacement::search_tile() {
  if (hand_ % Tile::kPages == 0 || table_->tile_of(hand_) == nullptr)
    hand_ = tiles_[random_.below(tiles_.size())];
  const Page first = std::exchange(hand_, 0);
  const Tile& tile = current_tile(first);
  const unsigned warmth = class_of(tile.heat(), kHeats);
  const float accepted =
      rate_accepted_after(static_cast<float>(passed_over_) / static_cast<float>(round_pages()));
  const PageEntry* entries = table_->find(first);
  for (std::uint64_t rest = tile.ordinary >> first % Tile::kPages; rest != 0; rest &= rest - 1) {
    const int offset = std::countr_zero(rest);
    ++passed_over_;
    if (is_young(entries[offset])) continue;
    const ReturnRates::Kind kind = kind_of(entries[offset], circumstances_of(entries[offset], warmth));
    rates_.on_seen(kind);
    if (rates_.rate_of(kind) > accepted) continue;
    passed_over_ = 0;
    return first + offset;
  }
  return std::nullopt;
}

Page Replacement::find_victim() {
  for (;;) {
    if (passed_over_ >= (kRoundsBeforeAnyRate + 1) * round_pages()) {
      ++admissions_.tick;  // Nearly every page is young, so all must grow older.
      passed_over_ -= round_pages();
    }
    if (const std::optional<Page> victim = search_tile()) return *victim;
  }
}

// Empty unless the page is worth taking along with a victim.
std::optional<ReturnRates::Kind> Replacement::kind_if_cheap(Page page) {
  const Tile* tile = table_->tile_of(page);
  if (tile == nullptr || (tile->ordinary & Tile::bit_of(page)) == 0) return std::nullopt;
  const PageEntry& entry = *table_->find(page);
  if (is_young(entry)) return std::nullopt;
  const ReturnRates::Kind kind = kind_of(entry, circumstances_of(entry, class_of(heat_at(page), kHeats)));
  return rates_.rate_of(kind) <= dearest_follower(rates_.bar()) ? std::optional{kind} : std::nullopt;
}

bool Replacement::may_follow(Page page) {
  const std::optional<ReturnRates::Kind> kind = kind_if_cheap(page);
  if (kind) rates_.on_seen(*kind);
  return kind.has_value();
}

// It gathers enough for one order, and leaves it to `find_victim` to raise the bar.
bool Replacement::search_ahead() {
  if (candidates_.size() == TakeOrder::kMaxRuns || candidate_pages_ >= TakeOrder::kMaxPages ||
      passed_over_ >= round_pages())
    return false;
  const std::optional<Page> victim = search_tile();
  if (!victim) return true;
  PageRange run = PageRange::single(*victim);
  while (run.end % Tile::kPages != 0 && may_follow(run.end)) ++run.end;
  hand_ = run.end;
  candidates_.push_back(run);
  candidate_pages_ += run.size();
  return true;
}

// Empty if none is still cheap.
PageRange Replacement::next_candidates(std::uint64_t max_pages) {
  PageRange victims;
  while (victims.empty() && !candidates_.empty()) {
    PageRange& run = candidates_.back();
    victims = {run.begin, run.begin};
    while (victims.size() < max_pages && kind_if_cheap(victims.end)) ++victims.end;
    const Page passed = std::clamp(victims.end, run.begin + 1, run.end);
    candidate_pages_ -= passed - run.begin;
    run.begin = passed;
    if (run.empty()) candidates_.pop_back();
  }
  return victims;
}

PageRange Replacement::next_victims(std::uint64_t max_pages, bool in_spans) {
  if (size_of(Residency::kCold) > 0) return withdraw_all(cold_.next_run(max_pages));
  if (tiles_.empty()) return {};
  if (const PageRange found = next_candidates(max_pages); !found.empty()) return withdraw_all(found);
  Page next = in_spans ? hand_ : 0;
  while (next % Tile::kPages != 0 && table_->is_absent(next)) ++next;
  PageRange victims = PageRange::single(next % Tile::kPages != 0 && may_follow(next) ? next : find_victim());
  while (victims.size() < max_pages && may_follow(victims.end)) ++victims.end;
  hand_ = victims.end;
  return withdraw_all(victims);
}

PageRange Replacement::withdraw_all(PageRange pages) {
  for (Page page = pages.begin; page < pages.end; ++page) {
    PageEntry& entry = *table_->find(page);
    withdraw(page, entry);
    table_->begin_take(entry);
  }
  return pages;
}

void Replacement::note_departure(Page page, PageEntry& entry) {
  if (entry.residency() == Residency::kOrdinary) {  // Any other was not our choice, and teaches nothing.
    Tile& tile = current_tile(page);
    entry.set_history(entry.arrival(), circumstances_of(entry, class_of(tile.heat(), kHeats)));
    tile.away |= Tile::bit_of(page);
    rates_.on_departure(kind_of(entry, entry.circumstances()));
  }
  if (departures_.count_page(tick_pages_)) rates_.tick(capacity_);
}

}  // namespace farheap
