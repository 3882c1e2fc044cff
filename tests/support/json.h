// Reads the JSON that farheap prints, so that no test need compile a parser.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace farheap::testing {

// Values are named by path: "faults", "fault_latency_us/p50", "nodes/0/url". Text that is not strict JSON,
// a missing path and a value of another type all throw.
class Json {
 public:
  explicit Json(std::string_view text);

  bool has(const std::string& path) const;
  std::uint64_t count(const std::string& path) const;
  double number(const std::string& path) const;
  bool flag(const std::string& path) const;
  const std::string& text(const std::string& path) const;
  // The length of an array; the empty path names the whole document.
  std::size_t size(const std::string& path) const;

  const std::string& source() const { return source_; }

 private:
  using Value = std::variant<std::monostate, bool, std::uint64_t, double, std::string>;

  template <typename T>
  const T& get(const std::string& path) const;

  std::string source_;
  std::map<std::string, Value> leaves_;
};

// One document for each line.
std::vector<Json> parse_json_lines(std::string_view text);

}  // namespace farheap::testing
