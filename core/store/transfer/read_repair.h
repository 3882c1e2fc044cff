// Writes a good page over a copy of it that was found bad. Only the store's thread calls it.
#pragma once

#include <array>
#include <memory>

#include "core/store/nodes/node_link.h"

namespace farheap {

class ReadRepair final : public PieceOwner {
 public:
  // Call it while the slot is in use: the write is then ahead, in its lane, of any that reuses the slot.
  // With too many under way it does nothing, and the next read that meets the bad copy tries again.
  void mend(NodeLink& link, NodeId node, const RemoteArea& area, std::uint32_t place, const std::byte* page);

  void on_finished(const Piece& piece, PieceResult outcome) override;

 private:
  static constexpr std::size_t kMaxMends = 32;

  struct Mend {
    std::unique_ptr<std::array<std::byte, kPageBytes>> bytes;
    PageIo page;
    bool busy = false;
  };

  std::array<Mend, kMaxMends> mends_;
};

}  // namespace farheap
