// What clients and nodes tell each other, as their callers see it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

namespace farheap {

struct NodeStats {
  std::string version;  // Of farheap.
  std::string host;     // Its host's name.
  // Random, and new each time that the node starts. Two URLs with one incarnation are one node.
  std::uint64_t incarnation = 0;
  std::uint64_t capacity_bytes = 0;
  std::uint64_t used_bytes = 0;  // Slabs and regions.
  std::uint64_t region_bytes = 0;
  std::uint64_t quota_bytes = 0;   // For each client; zero for none.
  std::uint64_t clients = 0;       // Sessions, held ones included and observers left out.
  std::uint64_t held_clients = 0;  // Those whose connection is broken.
  std::uint64_t connections = 0;
  std::uint64_t slabs = 0;
  std::uint64_t regions = 0;
  std::uint64_t refusals = 0;  // Of strangers, malformed frames, bad instructions and excess connections.
  // These four count tcp alone: on shm and rdma the node does not see the data move.
  std::uint64_t instructions = 0;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t notifications = 0;
  bool draining = false;

  static auto fields(auto& m) {
    return std::tie(m.version, m.host, m.incarnation, m.capacity_bytes, m.used_bytes, m.region_bytes,
                    m.quota_bytes, m.clients, m.held_clients, m.connections, m.slabs, m.regions, m.refusals,
                    m.instructions, m.bytes_read, m.bytes_written, m.notifications, m.draining);
  }
};

// A NIC's atomics are not atomic against a CPU's, so a region takes one kind.
enum class AtomicRoute : std::uint8_t {
  kCpu,  // From shm and tcp sessions.
  kNic,  // From rdma sessions.
};

// No region outlives its node. Its memory goes back once it has neither a name nor a holder.
enum class RegionLifetime : std::uint8_t {
  kWhileOpen,     // The name goes with the last session that has it open.
  kUntilRemoved,  // The name stays until somebody removes it.
};

// Regions with this prefix are the node's own: no client creates or removes one, and only an
// administrator opens one for writing.
inline constexpr std::string_view kReservedRegionPrefix = "pool/";

enum class RegionMode : std::uint8_t { kOpen, kCreate, kOpenOrCreate };

struct RegionRequest {
  std::string name;
  RegionMode mode = RegionMode::kOpen;
  bool read_only = false;
  // The rest counts only if the region is created. It starts as zeros.
  std::uint64_t bytes = 0;
  AtomicRoute atomics = AtomicRoute::kCpu;
  RegionLifetime lifetime = RegionLifetime::kWhileOpen;

  static auto fields(auto& m) {
    return std::tie(m.name, m.mode, m.read_only, m.bytes, m.atomics, m.lifetime);
  }
};

// What a node says unasked.
struct Notice {
  enum class Kind : std::uint8_t {
    kDraining,  // Move every slab elsewhere; no more are granted.
    kServing,   // The drain is called off.
    kWoken,     // A watched word has changed.
    kBulletin,  // `Session::bulletin` has changed.
  };
  Kind kind = Kind::kDraining;
  std::uint64_t tag = 0;    // kWoken: the watch's tag,
  std::uint64_t value = 0;  // and what the word held.
};

}  // namespace farheap
