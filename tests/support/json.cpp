#include "tests/support/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace farheap::testing {

Json::Json(std::string_view text) : source_(text) {
  const auto document = nlohmann::json::parse(source_, nullptr, /*allow_exceptions=*/false);
  if (document.is_discarded()) throw std::runtime_error("not JSON: " + source_);
  const nlohmann::json flat = document.flatten();
  for (const auto& [pointer, value] : flat.items()) {
    Value& leaf = leaves_[pointer.empty() ? pointer : pointer.substr(1)];
    if (value.is_boolean()) {
      leaf = value.get<bool>();
    } else if (value.is_number_unsigned()) {
      leaf = value.get<std::uint64_t>();
    } else if (value.is_number()) {
      leaf = value.get<double>();
    } else if (value.is_string()) {
      leaf = value.get<std::string>();
    }
  }
}

template <typename T>
const T& Json::get(const std::string& path) const {
  const auto leaf = leaves_.find(path);
  const T* const value = leaf == leaves_.end() ? nullptr : std::get_if<T>(&leaf->second);
  if (value == nullptr) throw std::runtime_error("'" + path + "' is missing or mistyped in " + source_);
  return *value;
}

bool Json::has(const std::string& path) const {
  const auto inner = leaves_.lower_bound(path + "/");
  return leaves_.contains(path) || (inner != leaves_.end() && inner->first.starts_with(path + "/"));
}

std::uint64_t Json::count(const std::string& path) const { return get<std::uint64_t>(path); }
bool Json::flag(const std::string& path) const { return get<bool>(path); }
const std::string& Json::text(const std::string& path) const { return get<std::string>(path); }

double Json::number(const std::string& path) const {
  const bool whole = leaves_.contains(path) && std::holds_alternative<std::uint64_t>(leaves_.at(path));
  return whole ? static_cast<double>(count(path)) : get<double>(path);
}

std::size_t Json::size(const std::string& path) const {
  if (!path.empty() && !has(path)) throw std::runtime_error("'" + path + "' is missing in " + source_);
  const std::string prefix = path.empty() ? path : path + "/";
  std::size_t length = 0;
  while (has(prefix + std::to_string(length))) ++length;
  return length;
}

std::vector<Json> parse_json_lines(std::string_view text) {
  std::vector<Json> documents;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    documents.emplace_back(text.substr(0, end));
    text.remove_prefix(end);
  }
  return documents;
}

}  // namespace farheap::testing
