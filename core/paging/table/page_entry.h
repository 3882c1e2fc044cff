// What is known of one page. Anybody may read an entry; only its `PageTable` changes its state.
//
//   kEmpty ----> kArriving ----> kResident ----> kTaking ----> kLeaving ----> kFar
//     ^             ^  |             ^              |             |            |
//     |             |  +-- failed ---|--------------|-------------|----------> |
//     |             +----------------|--------------|-------------|--- read ---+
//     |                              +-- refused ---+-- rescued --+
//     +------------------ all zeros ----------------+   (an unchanged page goes straight to kFar)
#pragma once

#include <cstdint>

#include "core/base/fingerprint.h"
#include "core/base/log.h"
#include "core/store/page_store.h"

namespace farheap {

enum class PageState : std::uint8_t {
  kEmpty,     // Absent, and all zeros.
  kResident,  // Present. If it has a slot, that holds what its fingerprint describes.
  kTaking,    // Named in an order that the helper has not answered, so perhaps absent already.
  kLeaving,   // Absent, and in an eviction buffer until its write is acknowledged.
  kFar,       // Absent, and in its slot.
  kArriving,  // In a batch that is being read or installed.
};

// On what terms a resident page stays.
enum class Residency : std::uint8_t {
  kOrdinary,
  kCold,   // The program said that it is done with it.
  kStuck,  // Could not be taken out. Lies outside the limit, and is tried again now and then.
  kKept,   // In a range that must stay local. Lies outside the limit.
};

// Why a page was brought in.
enum class Arrival : std::uint8_t {
  kFresh,      // First touched.
  kHinted,     // The program asked for it.
  kStream,     // Read ahead of a stream.
  kNeighbour,  // Brought along with a page nearby.
  kDemand,     // A thread waited for it.
  // kStream and kDemand, for a page that had not been away for long.
  kStreamAgain,
  kDemandAgain,
};
inline constexpr unsigned kArrivals = static_cast<unsigned>(Arrival::kDemandAgain) + 1;

// A reading of one of the clocks of `Replacement`, which count pages and wrap round.
enum class Tick : std::uint32_t {};
inline constexpr unsigned kTickBits = 19;
enum class BatchId : std::uint32_t {};
// A page of a process's eviction buffers.
enum class FrameId : std::uint32_t {};

class PageEntry {
 public:
  PageState state() const { return state_; }
  bool is(PageState state) const { return state_ == state; }
  bool has_slot() const { return slot_ != Slot::kNone; }
  Slot slot() const { return slot_; }
  Fingerprint fingerprint() const { return fingerprint_; }
  Residency residency() const { return residency_; }

  // These four share their bits, so each has a meaning only in some states.
  Tick admitted_at() const { return place<Tick>(is(PageState::kResident) || is(PageState::kTaking)); }
  Tick departed_at() const { return place<Tick>(is(PageState::kFar) || is(PageState::kEmpty)); }
  BatchId batch() const { return place<BatchId>(is(PageState::kArriving)); }
  FrameId frame() const { return place<FrameId>(is(PageState::kLeaving)); }

  // The policy's notes: why the page last came, and its age and its neighbours' heat when it last left.
  Arrival arrival() const { return static_cast<Arrival>(history_ % kArrivals); }
  unsigned circumstances() const { return history_ / kArrivals; }
  void set_history(Arrival arrival, unsigned circumstances = 0) {
    history_ = static_cast<std::uint8_t>(circumstances * kArrivals + static_cast<unsigned>(arrival));
  }

 private:
  friend class PageTable;

  template <typename Place>
  Place place(bool applies) const {
    CHECK(applies);
    return Place{place_};
  }

  Fingerprint fingerprint_{};
  Slot slot_ = Slot::kNone;
  std::uint8_t history_ = 0;
  PageState state_ : 3 = PageState::kEmpty;
  Residency residency_ : 2 = Residency::kOrdinary;
  std::uint32_t place_ : kTickBits = 0;
};
static_assert(sizeof(PageEntry) == 16);

}  // namespace farheap
