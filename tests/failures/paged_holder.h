// The holder program running under farheap, and the nodes for it. What goes wrong throws.
#pragma once

#include <cstdlib>
#include <deque>
#include <string>

#include "tests/support/product.h"

namespace farheap::testing {

inline bool is_compression_forced() { return std::getenv("FARHEAP_COMPRESS") != nullptr; }

struct HolderOptions {
  unsigned heap_mib = is_compression_forced() ? 64 : 32;  // Nodes then hold as much either way.
  unsigned local_mib = 8;
  Arguments prefix;  // A command that runs the rest.
  std::string library = library_path();
  bool compresses = is_compression_forced();  // Its data does.
};

class PagedHolder {
 public:
  explicit PagedHolder(Environment settings, const HolderOptions& options = {});

  // Gives an order and waits for it to be done. Returns the rest of the answer.
  std::string order(const std::string& line);
  void begin(const std::string& line) { process_.send(line + "\n"); }
  std::string await_done() { return process_.await_line("done "); }
  void begin_churn();
  // Waits until so many more pages have been fetched.
  void await_fetches(std::uint64_t pages);

  Process& process() { return process_; }
  Json stat() const;
  std::string report_path() const { return directory_ / "report"; }

  // Lets it end by itself, and requires that it ends well, having evicted pages.
  PagedOutcome finish();
  // Gives an order that it cannot survive, and requires SIGBUS and one line. Returns the line.
  std::string die_of(const std::string& line);

 private:
  TemporaryDirectory directory_;
  Process process_;
};

class Nodes {
 public:
  Nodes(std::size_t count, const NodeOptions& options);

  NodeProcess& operator[](std::size_t index) { return nodes_[index]; }
  const std::string& urls() const { return urls_; }
  // Those that have not been killed, fullest first.
  std::vector<std::size_t> by_use();
  void kill(std::size_t index);

 private:
  std::deque<NodeProcess> nodes_;
  std::string urls_;
};

// The promise for resident memory. The holder's whole heap would break it.
inline bool kept_to_its_limit(const PagedOutcome& outcome) {
  return outcome.peak_rss_bytes < outcome.largest("local_limit_bytes") + 16 * kMiB;
}

// Waits until `holder` has given up all its slabs on the node, and has every copy again.
void await_rebuild(const PagedHolder& holder, std::size_t lost_node);

}  // namespace farheap::testing
