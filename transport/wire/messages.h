// The messages of a control connection. A request names its `Reply`; one that names none gets none.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "transport/security/key.h"
#include "transport/wire/limits.h"
#include "transport/wire/types.h"

namespace farheap::wire {

// kReply and kHello keep their numbers in every version, so that a mismatch can be reported.
enum class Type : std::uint8_t {
  kReply = 1,
  kHello,
  kProve,
  kQueryStats,
  kOpen,
  kResume,
  kAttachLane,
  kConnectQueues,
  kGrantSlab,
  kRelease,
  kListAreas,
  kSetLeaving,
  kGoodbye,
  kOpenRegion,
  kRemoveRegion,
  kWatch,
  kUnwatch,
  kWake,
  kAskExtension,
  kNewsSeen,
  kNews,
  kWoken,
};

using Nonce = std::array<std::byte, 32>;

struct Empty {
  static auto fields(auto& /*m*/) { return std::tie(); }
};

// ---- The handshake

inline constexpr std::array<char, 8> kMagic{'f', 'a', 'r', 'h', 'e', 'a', 'p', '\0'};

// How a Hello starts in every version.
struct Preamble {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kProtocolVersion;
  static auto fields(auto& m) { return std::tie(m.magic, m.version); }
};

enum class KeyKind : std::uint8_t { kNone, kOrdinary, kAdmin };

struct Challenge {
  KeyKind key = KeyKind::kNone;  // The one that the node proves here, and wants proved.
  Nonce nonce{};
  Proof proof{};
  static auto fields(auto& m) { return std::tie(m.key, m.nonce, m.proof); }
};

struct Hello {
  static constexpr Type kType = Type::kHello;
  using Reply = Challenge;
  Preamble preamble;
  Nonce nonce{};
  bool as_admin = false;
  static auto fields(auto& m) { return std::tie(m.preamble, m.nonce, m.as_admin); }
};

struct Prove {
  static constexpr Type kType = Type::kProve;
  Proof proof{};
  static auto fields(auto& m) { return std::tie(m.proof); }
};

// What each side signs. The speaker is part of it, so that neither proof can be sent back as the other.
struct Transcript {
  enum class Speaker : std::uint8_t { kNode, kClient };
  Speaker speaker = Speaker::kNode;
  KeyKind key = KeyKind::kNone;
  Nonce client_nonce{};
  Nonce node_nonce{};
};
static_assert(sizeof(Transcript) == 66);

inline std::span<const std::byte> bytes_of(const Transcript& transcript) {
  return std::as_bytes(std::span{&transcript, 1});
}

// ---- Sessions

// How a session's channels reach its memory.
enum class Medium : std::uint8_t {
  kStream,  // Two more sockets, served by the node's loop.
  kFiles,   // Memory files that the node passes.
  kVerbs,   // Two queue pairs.
};

// Whoever shows it speaks for the session.
struct Ticket {
  std::uint64_t incarnation = 0;
  std::uint64_t session = 0;
  std::array<std::uint64_t, 2> secret{};
  // Rises with each attempt to resume, so that a delayed message from an earlier one does nothing.
  std::uint64_t epoch = 0;
  static auto fields(auto& m) { return std::tie(m.incarnation, m.session, m.secret, m.epoch); }
};

struct Opened {
  Ticket ticket;
  Medium medium = Medium::kStream;
  NodeStats stats;
  std::string bulletin;
  static auto fields(auto& m) { return std::tie(m.ticket, m.medium, m.stats, m.bulletin); }
};

struct QueryStats : Empty {
  static constexpr Type kType = Type::kQueryStats;
  using Reply = NodeStats;
};

struct Open {
  static constexpr Type kType = Type::kOpen;
  using Reply = Opened;
  std::string name;
  std::uint64_t hold_ms = 0;
  bool observer = false;
  bool wants_verbs = false;
  static auto fields(auto& m) { return std::tie(m.name, m.hold_ms, m.observer, m.wants_verbs); }
};

struct Resume {
  static constexpr Type kType = Type::kResume;
  using Reply = Opened;
  Ticket ticket;
  static auto fields(auto& m) { return std::tie(m.ticket); }
};

struct SetLeaving {
  static constexpr Type kType = Type::kSetLeaving;
  bool leaving = false;
  static auto fields(auto& m) { return std::tie(m.leaving); }
};

struct Goodbye : Empty {
  static constexpr Type kType = Type::kGoodbye;
  using Reply = Empty;
};

// ---- Channels

// After the reply, the connection carries lane frames.
struct AttachLane {
  static constexpr Type kType = Type::kAttachLane;
  using Reply = Empty;
  Ticket ticket;
  std::uint32_t channel = 0;
  bool urgent = false;
  static auto fields(auto& m) { return std::tie(m.ticket, m.channel, m.urgent); }
};

// One end of a channel's two queue pairs, Urgent first.
struct QueueEndpoint {
  std::array<std::uint8_t, 16> gid{};
  std::uint16_t lid = 0;
  std::uint8_t mtu = 0;              // An ibv_mtu.
  std::uint8_t reads_in_flight = 0;  // The most reads and atomics that this end starts or answers at once.
  std::array<std::uint32_t, 2> queue_numbers{};
  std::uint32_t first_packet = 0;
  static auto fields(auto& m) {
    return std::tie(m.gid, m.lid, m.mtu, m.reads_in_flight, m.queue_numbers, m.first_packet);
  }
};

struct ConnectQueues {
  static constexpr Type kType = Type::kConnectQueues;
  using Reply = QueueEndpoint;
  QueueEndpoint client;
  std::uint32_t channel = 0;
  std::vector<std::uint32_t> live_channels;  // The node destroys its end of any other.
  static auto fields(auto& m) { return std::tie(m.client, m.channel, m.live_channels); }
};

// ---- Slabs and regions

// On kFiles the reply passes the file, and `address` is an offset in it.
struct Granted {
  std::uint64_t id = 0;
  std::uint64_t bytes = 0;
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint64_t file = 0;
  bool writable = true;
  bool takes_atomics = true;
  AtomicRoute atomics = AtomicRoute::kCpu;
  bool created = false;
  std::uint64_t node_used_bytes = 0;
  static auto fields(auto& m) {
    return std::tie(m.id, m.bytes, m.address, m.key, m.file, m.writable, m.takes_atomics, m.atomics,
                    m.created, m.node_used_bytes);
  }
};

struct GrantSlab {
  static constexpr Type kType = Type::kGrantSlab;
  using Reply = Granted;
  std::uint64_t bytes = 0;
  static auto fields(auto& m) { return std::tie(m.bytes); }
};

struct Release {
  static constexpr Type kType = Type::kRelease;
  std::uint64_t area = 0;
  static auto fields(auto& m) { return std::tie(m.area); }
};

struct AreaList {
  static constexpr std::size_t kMaxIds = 4096;  // A full list means that more may follow.
  std::vector<std::uint64_t> ids;
  static auto fields(auto& m) { return std::tie(m.ids); }
};

struct ListAreas {
  static constexpr Type kType = Type::kListAreas;
  using Reply = AreaList;
  std::uint64_t after = 0;
  static auto fields(auto& m) { return std::tie(m.after); }
};

struct OpenRegion {
  static constexpr Type kType = Type::kOpenRegion;
  using Reply = Granted;
  RegionRequest region;
  static auto fields(auto& m) { return std::tie(m.region); }
};

struct RemoveRegion {
  static constexpr Type kType = Type::kRemoveRegion;
  using Reply = Empty;
  std::string name;
  static auto fields(auto& m) { return std::tie(m.name); }
};

struct Watch {
  static constexpr Type kType = Type::kWatch;
  std::uint64_t area = 0;
  std::uint64_t offset = 0;
  std::uint64_t seen = 0;
  std::uint64_t tag = 0;
  static auto fields(auto& m) { return std::tie(m.area, m.offset, m.seen, m.tag); }
};

struct Unwatch {
  static constexpr Type kType = Type::kUnwatch;
  std::uint64_t tag = 0;
  static auto fields(auto& m) { return std::tie(m.tag); }
};

struct Wake {
  static constexpr Type kType = Type::kWake;
  std::uint64_t area = 0;
  static auto fields(auto& m) { return std::tie(m.area); }
};

struct Text {
  std::string text;
  static auto fields(auto& m) { return std::tie(m.text); }
};

struct AskExtension : Text {
  static constexpr Type kType = Type::kAskExtension;
  using Reply = Text;
};

// ---- What the node says unasked

// The next one waits for a NewsSeen, so news never piles up in front of a stopped client.
struct News {
  static constexpr Type kType = Type::kNews;
  bool draining = false;
  std::string bulletin;
  static auto fields(auto& m) { return std::tie(m.draining, m.bulletin); }
};

struct NewsSeen : Empty {
  static constexpr Type kType = Type::kNewsSeen;
};

struct Woken {
  static constexpr Type kType = Type::kWoken;
  std::uint64_t tag = 0;
  std::uint64_t value = 0;
  static auto fields(auto& m) { return std::tie(m.tag, m.value); }
};

}  // namespace farheap::wire
