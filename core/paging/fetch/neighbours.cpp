#include "core/paging/fetch/neighbours.h"

#include <cstdlib>
#include <utility>

namespace farheap {
namespace {

// A neighbour must be this likely to be wanted. A far one costs a read, and pushes another page out.
constexpr float kLeastLikelihoodIfFar = 0.42;
constexpr float kLeastLikelihoodIfEmpty = 0.2;

// A witness is watched while this share of the capacity arrives.
constexpr std::uint64_t kHorizonDivisor = 25;
constexpr std::uint64_t kMinHorizonPages = 256;
constexpr std::uint64_t kMaxHorizonPages = 4096;
constexpr float kTallyLifetime = 48;

// The chance that a fault gets a witness in a ring. In a ring that is being fetched, one may cost a fault.
constexpr float kWitnessChance = 0.06;
constexpr float kWitnessChanceIfFetched = 0.025;
// It is several times higher until so many have been heard.
constexpr float kFirstWitnesses = 8;

}  // namespace

std::uint64_t Neighbours::horizon() const {
  return std::clamp(replacement_.capacity() / kHorizonDivisor, kMinHorizonPages, kMaxHorizonPages);
}

void Neighbours::hear_witnesses() {
  for (; heard_ < witnesses_.size() && witnesses_[heard_].due <= replacement_.arrivals(); ++heard_) {
    const Witness& witness = witnesses_[heard_];
    watched_[place_of(witness.page)] = 0;
    Tally& tally = *witness.tally;
    const float wanted = table_.state_of(witness.page) != witness.state ? 1 : 0;
    tally.watched += 1 - tally.watched / kTallyLifetime;
    tally.wanted = tally.wanted > 1e-6F ? tally.wanted + wanted - tally.wanted / kTallyLifetime : wanted;
  }
  if (2 * heard_ < witnesses_.size()) return;
  witnesses_.erase(witnesses_.begin(),
                   witnesses_.begin() + static_cast<std::ptrdiff_t>(std::exchange(heard_, 0)));
}

// Seven cases of the way from the nearest recent fault, times three of heat, times two, times two.
std::size_t Neighbours::setting_of(Page page, bool far, bool in_stream) {
  std::int64_t step = INT64_MAX;
  for (const Page recent : recent_faults_) {
    const auto from_it = static_cast<std::int64_t>(page - recent);
    if (from_it != 0 && std::abs(from_it) < std::abs(step)) step = from_it;
  }
  recent_faults_[faults_++ % kHistory] = page;

  const std::int64_t length = std::abs(step);
  const std::size_t closeness = (length <= 256 ? 1 : 0) + (length <= 16 ? 1 : 0) + (length <= 2 ? 1 : 0);
  const std::size_t way = closeness > 0 && step < 0 ? closeness + 3 : closeness;
  const float heat = far ? replacement_.heat_at(page) : 0;
  const std::size_t warmth = (heat > 4 ? 1 : 0) + (heat > 16 ? 1 : 0);
  return ((way * 3 + warmth) * 2 + (far ? 1 : 0)) * 2 + (in_stream ? 1 : 0);
}

Neighbours::Verdict Neighbours::on_fault(Page page, bool in_stream) {
  hear_witnesses();
  const bool far = table_.state_of(page) == PageState::kFar;
  // What the neighbour pushes out might have been wanted in the same time.
  const float turnovers = static_cast<float>(horizon()) / static_cast<float>(replacement_.capacity() + 1);
  const float least_likelihood =
      far ? kLeastLikelihoodIfFar * page_cost_ + replacement_.victims_rate() * turnovers / 2
          : kLeastLikelihoodIfEmpty;
  auto& [above, below] = tallies_[setting_of(page, far, in_stream)];
  return {.above = decide(above, page, 1, least_likelihood),
          .below = decide(below, page, -1, least_likelihood)};
}

Neighbours::Reach Neighbours::decide(Side& side, Page page, std::int64_t direction, float least_likelihood) {
  Reach reach;
  for (std::size_t ring = 0; ring < side.size(); ++ring) {
    Tally& tally = side[ring];
    const std::uint64_t inner = kRingEdges[ring];
    const std::uint64_t outer = kRingEdges[ring + 1];
    const bool pays = tally.likelihood() > least_likelihood;
    if (pays && reach.pages == inner - 1) reach = {.pages = outer - 1, .likelihood = tally.likelihood()};

    const float chance =
        (pays ? kWitnessChanceIfFetched : kWitnessChance) * (1 + kFirstWitnesses / (tally.watched + 1));
    if (static_cast<float>(random_.below(1024)) >= 1024 * chance) continue;
    const Page witness = page + static_cast<Page>(direction) * (inner + random_.below(outer - inner));
    const PageState state = table_.state_of(witness);
    if (state != table_.state_of(page) || witness == 0 || watched_[place_of(witness)] != 0) continue;
    watched_[place_of(witness)] = witness;
    witnesses_.push_back({witness, state, replacement_.arrivals() + horizon(), &tally});
  }
  return reach;
}

}  // namespace farheap
