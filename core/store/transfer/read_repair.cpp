#include "core/store/transfer/read_repair.h"

#include <algorithm>

namespace farheap {

void ReadRepair::mend(NodeLink& link, NodeId node, const RemoteArea& area, std::uint32_t place,
                      const std::byte* page) {
  auto* const mend = std::ranges::find(mends_, false, &Mend::busy);
  if (mend == mends_.end() || !link.has_room(LaneKind::kBulk)) return;
  if (mend->bytes == nullptr) mend->bytes = std::make_unique<std::array<std::byte, kPageBytes>>();
  std::copy_n(page, kPageBytes, mend->bytes->data());
  mend->page.frame = mend->bytes->data();
  mend->busy = true;
  link.enqueue(LaneKind::kBulk, {.owner = this,
                                 .cookie = static_cast<std::uint32_t>(mend - mends_.begin()),
                                 .node = node,
                                 .opcode = Opcode::kWrite,
                                 .ends_batch = true,
                                 .area = area,
                                 .place = place,
                                 .pages = {&mend->page, 1}});
}

void ReadRepair::on_finished(const Piece& piece, PieceResult /*outcome*/) {
  mends_[piece.cookie].busy = false;
}

}  // namespace farheap
