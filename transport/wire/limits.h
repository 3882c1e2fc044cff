// The protocol's version and its fixed limits. docs/protocol.md lists them too.
#pragma once

#include <cstdint>

#include "core/base/units.h"

namespace farheap {

inline constexpr std::uint32_t kProtocolVersion = 2;

// A slab's size is a multiple of the page size in this range.
inline constexpr std::uint64_t kMinSlabBytes = 64 * kKiB;
inline constexpr std::uint64_t kMaxSlabBytes = kGiB;

inline constexpr std::size_t kMaxFrameBytes = 64 * kKiB;
inline constexpr std::size_t kMaxExtensionBytes = 60 * kKiB;
inline constexpr std::size_t kMaxNameBytes = 200;  // Of a region or a client.
inline constexpr std::size_t kMaxRegions = 4096;   // On one node.

// For each session.
inline constexpr std::size_t kMaxAreas = 65536;  // Slabs and regions together.
inline constexpr std::size_t kMaxChannels = 32;
inline constexpr std::size_t kMaxWatches = 1024;

// For each lane of a channel, and each instruction in it.
inline constexpr std::uint32_t kMaxInFlight = 256;
inline constexpr std::uint32_t kMaxSegments = 256;
inline constexpr std::uint32_t kMaxInstructionBytes = 16 * kMiB;

// On shm and tcp, a read or write of a region up to this size never tears an aligned 64-bit word.
inline constexpr std::uint32_t kMaxUntornBytes = 4 * kKiB;

}  // namespace farheap
