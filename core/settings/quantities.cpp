#include "core/settings/quantities.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <optional>

#include "core/settings/text.h"

namespace farheap {
namespace {

constexpr std::string_view kSizeLetters = "kmgtpe";
constexpr std::uint64_t kBillion = 1'000'000'000;
constexpr std::uint64_t kMaxWholePart = std::uint64_t{1} << 62;

struct TimeUnit {
  std::string_view names;  // The first is the one that we write.
  Duration length;
};
constexpr std::array<TimeUnit, 7> kTimeUnits = {{
    {"ns", std::chrono::nanoseconds{1}},
    {"us \u00b5s usec", std::chrono::microseconds{1}},
    {"ms msec millisecond milliseconds", std::chrono::milliseconds{1}},
    {"s sec secs second seconds", std::chrono::seconds{1}},
    {"m min mins minute minutes", std::chrono::minutes{1}},
    {"h hr hrs hour hours", std::chrono::hours{1}},
    {"d day days", std::chrono::hours{24}},
}};

// A decimal number and the word after it. Integers keep it exact, and free of the program's locale.
struct Quantity {
  std::uint64_t whole = 0;
  std::uint64_t billionths = 0;
  std::string unit;

  __uint128_t times(std::uint64_t factor) const {
    return __uint128_t{whole} * factor + __uint128_t{billionths} * factor / kBillion;
  }
};

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<Quantity> read_quantity(std::string_view text) {
  text = tidy(text);
  const std::string_view whole = take_digits(text);
  std::string_view fraction;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    fraction = take_digits(text);
  }
  if (whole.empty() && fraction.empty()) return std::nullopt;

  Quantity quantity{.unit = lower(trim(text))};
  if (!whole.empty()) quantity.whole = std::min(parse_number(whole).value_or(kMaxWholePart), kMaxWholePart);
  std::uint64_t place = kBillion;
  for (const char digit : fraction) {
    place /= 10;
    quantity.billionths += place * (digit - '0');
  }
  return quantity;
}

std::optional<std::uint64_t> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const std::size_t power = kSizeLetters.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
    return std::nullopt;
  }
  return kKiB << (10 * power);
}

std::optional<Duration> time_in(std::string_view unit) {
  if (unit.empty()) return std::chrono::seconds{1};
  for (const TimeUnit& candidate : kTimeUnits) {
    if (std::ranges::count(split(candidate.names, ' '), unit) != 0) return candidate.length;
  }
  return std::nullopt;
}

Status refuse(std::string_view text, const char* reason) {
  return {Error::kInvalid, in_quotes(text) + " " + reason};
}

// One decimal below ten units, and none from there on.
std::string format_in_units(std::uint64_t value, std::uint64_t unit) {
  const auto rounded = [&](unsigned scale) {
    return static_cast<std::uint64_t>((__uint128_t{value} * scale + unit / 2) / unit);
  };
  const std::uint64_t tenths = rounded(10);
  if (tenths >= 100 || tenths % 10 == 0) return std::to_string(rounded(1));
  return format_text("%" PRIu64 ".%" PRIu64, tenths / 10, tenths % 10);
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  const std::optional<Quantity> quantity = read_quantity(text);
  const std::optional<std::uint64_t> unit = quantity ? bytes_in(quantity->unit) : std::nullopt;
  if (!quantity || !unit) return refuse(text, "is not a size; write it like 512M, 1.5G or 2GiB");
  const __uint128_t bytes = quantity->times(*unit);
  if (bytes > kMaxSizeBytes) return refuse(text, "is too large; the largest size is 1024P");
  return static_cast<std::uint64_t>(bytes);
}

Result<std::uint64_t> parse_size_or_share(std::string_view text, HostMemory host_memory) {
  const std::optional<Quantity> quantity = read_quantity(text);
  if (!quantity || quantity->unit != "%") return parse_size(text);
  if (quantity->times(kBillion) > __uint128_t{100} * kBillion) {
    return refuse(text, "is more than all the memory; write a share of at most 100%, or a size");
  }
  return static_cast<std::uint64_t>(quantity->times(host_memory.bytes()) / 100);
}

Result<Duration> parse_duration(std::string_view text) {
  const std::optional<Quantity> quantity = read_quantity(text);
  const std::optional<Duration> unit = quantity ? time_in(quantity->unit) : std::nullopt;
  if (!quantity || !unit) return refuse(text, "is not a duration; write it like 500ms, 30s or 5m");
  const __uint128_t nanoseconds = quantity->times(unit->count());
  if (nanoseconds > static_cast<std::uint64_t>(kMaxDuration.count())) {
    return refuse(text, "is too long; the longest duration is 365d");
  }
  return Duration{static_cast<Duration::rep>(nanoseconds)};
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < kKiB) return std::to_string(bytes);
  std::uint64_t unit = kKiB;
  const char* letter = "KMGTPE";
  for (; bytes / unit >= kKiB; unit *= kKiB) ++letter;
  return format_in_units(bytes, unit) + *letter;
}

std::string format_duration(Duration duration) {
  if (duration <= Duration::zero()) return "0s";
  // Up to two of a unit read better in the one below: 90s, not 1.5m.
  const TimeUnit* best = kTimeUnits.data();
  for (const TimeUnit& unit : kTimeUnits) {
    if (duration >= (unit.length > std::chrono::seconds{1} ? 2 * unit.length : unit.length)) best = &unit;
  }
  return format_in_units(duration.count(), best->length.count()).append(split(best->names, ' ').front());
}

}  // namespace farheap
