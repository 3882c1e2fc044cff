// Whether UFFDIO_MOVE is safe on this host. Any thread may call these.
#pragma once

#include <string>

namespace farheap {

struct RouteFacts {
  std::string release;  // As `uname -r` prints it.
  bool offers_move = false;
  bool has_swap = false;
  bool has_huge_pages = false;
  std::string mounts;  // As in /proc/PID/mounts.
};

// `has_huge_pages` says whether a program gets them unasked.
RouteFacts read_route_facts(bool offers_move, std::string mounts);

// Words that can follow "because". Empty if it is safe.
std::string reason_against_move(const RouteFacts& facts);

}  // namespace farheap
