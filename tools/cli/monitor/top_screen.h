// Lays out one screen of `farheap top`, as text with a colour for each piece.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/monitor/figures.h"
#include "tools/cli/monitor/nodes.h"

namespace farheap::cli {

enum class Ink : std::uint8_t { kPlain, kHeading, kLocal, kRemote, kUnmanaged, kTrouble };

struct Piece {
  std::string text;
  Ink ink = Ink::kPlain;
};
using Line = std::vector<Piece>;

struct ProcessRow {
  Snapshot snapshot;
  Rates rates;
};

enum class Order : std::uint8_t { kSize, kFaults, kStall, kPid, kCount };

struct TopView {
  std::size_t columns = 0;
  std::size_t rows = 0;
  Order order = Order::kSize;
  std::size_t first_process = 0;  // How far it is scrolled. `lay_out` brings it into range.
};

// Exactly `view.rows` lines, for a terminal of three rows or more.
std::vector<Line> lay_out(std::vector<ProcessRow> processes, const std::vector<NodeAnswer>& answers,
                          TopView& view);

}  // namespace farheap::cli
