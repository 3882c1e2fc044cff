#include "core/pool/learner.h"

#include <algorithm>
#include <utility>

namespace farheap {

void Learner::start(const Membership& known) {
  known_version_ = known.version;
  newest_.reset();
  sources_.clear();
  for (Member& member : known.members_of(known.acceptors)) sources_.push_back({std::move(member)});
}

std::size_t Learner::answers() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(sources_, [](const Source& source) { return source.head.has_value(); }));
}

Learner::Outcome Learner::advance() {
  for (Source& source : sources_) read_head(source);
  if (answers() < majority_of(sources_.size())) return Outcome::kPending;
  if (!newest_) choose_newest();
  return newest_ ? read_newest() : Outcome::kNothingNewer;
}

void Learner::read_head(Source& source) {
  if (source.head) return;
  AcceptorLink* link = links_.link_to(source.member);
  if (link == nullptr || !link->idle()) return;
  if (source.reads_before && link->head_reads() > source.reads_before) {
    source.head = link->head();
    return;
  }
  source.reads_before = link->head_reads();
  link->add_read_head();
  link->post();
}

void Learner::choose_newest() {
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    for (const std::uint64_t packed : sources_[index].head.value_or(LogHead{}).words) {
      const AcceptorWord word = AcceptorWord::unpack(packed);
      if (word.accepted == 0 || word.slot <= known_version_) continue;
      if (newest_ && std::pair{word.slot, word.accepted} <= std::pair{newest_->slot, newest_->accepted})
        continue;
      newest_ = word;
      newest_at_ = index;
    }
  }
}

Learner::Outcome Learner::read_newest() {
  AcceptorLink* link = links_.link_to(sources_[newest_at_].member);
  if (!newest_ || link == nullptr || link->broken()) return Outcome::kOvertaken;
  if (!link->has_read_payload(*newest_)) {
    if (link->idle()) {
      link->add_read_payload(*newest_);
      link->post();
    }
    return Outcome::kPending;
  }
  const auto payload = link->payload();
  if (!payload) return Outcome::kOvertaken;
  Result<Membership> found = decode_membership(*payload);
  if (!found.ok()) return Outcome::kOvertaken;
  found_ = std::move(*found);
  return majority_accepted_newest() ? Outcome::kDecided : Outcome::kUndecided;
}

bool Learner::majority_accepted_newest() const {
  const auto votes = std::ranges::count_if(sources_, [&](const Source& source) {
    if (!newest_ || !source.head || std::ranges::count(found_.voters, source.member.id) == 0) return false;
    const AcceptorWord word = source.head->word_of(newest_->slot);
    return word.slot == newest_->slot && word.accepted == newest_->accepted;
  });
  return static_cast<std::size_t>(votes) >= majority_of(found_.voters.size());
}

}  // namespace farheap
