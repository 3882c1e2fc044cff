#include "core/settings/node_url.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "core/settings/text.h"

namespace farheap {
namespace {

constexpr std::string_view kSchemeEnd = "://";
constexpr std::size_t kMaxHostBytes = 253;
constexpr std::size_t kMaxSocketPathBytes = 107;  // What fits in a sockaddr_un.

Status invalid(std::string reason) { return {Error::kInvalid, std::move(reason)}; }

bool is_host_character(char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '-' || c == '_'; }
bool is_ipv6_character(char c) { return is_host_character(c) || c == ':' || c == '%'; }

Result<NodeUrl> parse_socket(std::string_view path) {
  if (path.starts_with("/@")) path.remove_prefix(1);
  if (path.size() < 2 || (path.front() != '/' && path.front() != '@')) {
    return invalid("has no full path; write the socket's, as in shm:///run/farheap/node.sock");
  }
  if (path.size() > kMaxSocketPathBytes) {
    return invalid(format_text("has too long a path; a socket's has at most %zu bytes", kMaxSocketPathBytes));
  }
  if (std::ranges::any_of(path, [](unsigned char c) { return c < ' ' || c == ','; })) {
    return invalid("has a comma or a control character in its path; choose another path");
  }
  return NodeUrl{.scheme = Scheme::kShm, .path = std::string(path)};
}

// Removes the host from the front of `address`.
Result<std::string> take_host(std::string_view& address) {
  const bool bracketed = address.starts_with('[');
  const std::size_t end = bracketed ? address.find(']') : std::min(address.find(':'), address.size());
  if (end == std::string_view::npos || (!bracketed && std::ranges::count(address, ':') > 1)) {
    return invalid("is malformed; put commas between nodes and brackets around IPv6, as in tcp://[::1]:7411");
  }
  const std::string_view host = bracketed ? address.substr(1, end - 1) : trim(address.substr(0, end));
  address.remove_prefix(bracketed ? end + 1 : end);
  if (host.empty() || host.size() > kMaxHostBytes ||
      !std::ranges::all_of(host, bracketed ? is_ipv6_character : is_host_character) ||
      (bracketed && host.find(':') == std::string_view::npos)) {
    return invalid("has no valid host; write a name or an address, as in tcp://mem1:7411");
  }
  // An IPv6 zone names an interface, whose case matters.
  const std::size_t zone = std::min(host.find('%'), host.size());
  return lower(host.substr(0, zone)).append(host.substr(zone));
}

Result<NodeUrl> parse_address(Scheme scheme, std::string_view address) {
  if (address.ends_with('/')) address.remove_suffix(1);
  Result<std::string> host = take_host(address);
  if (!host.ok()) return host.status();
  NodeUrl url{.scheme = scheme, .host = std::move(*host)};
  if (address.empty()) return url;
  const std::optional<std::uint64_t> port =
      address.starts_with(':') ? parse_number(trim(address.substr(1))) : std::nullopt;
  if (!port || *port > std::numeric_limits<std::uint16_t>::max()) {
    return invalid(format_text("has a bad port; write a number up to 65535, or none for %u", kDefaultPort));
  }
  url.port = static_cast<std::uint16_t>(*port);
  return url;
}

Result<NodeUrl> parse_by_scheme(std::string_view text) {
  if (const std::size_t end = text.find(kSchemeEnd); end != std::string_view::npos) {
    const std::string scheme = lower(trim(text.substr(0, end)));
    const std::string_view rest = trim(text.substr(end + kSchemeEnd.size()));
    if (scheme == "shm") return parse_socket(rest);
    if (scheme == "tcp") return parse_address(Scheme::kTcp, rest);
    if (scheme == "rdma") return parse_address(Scheme::kRdma, rest);
  }
  return invalid("is not a node's URL; write rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///SOCKET");
}

}  // namespace

Result<NodeUrl> parse_node_url(std::string_view text) {
  Result<NodeUrl> url = parse_by_scheme(tidy(text));
  if (!url.ok()) return invalid(in_quotes(text) + " " + url.status().message());
  return url;
}

Result<std::vector<NodeUrl>> parse_node_urls(std::string_view text) {
  std::vector<NodeUrl> urls;
  for (const std::string_view piece : split(tidy(text), ',')) {
    Result<NodeUrl> url = parse_node_url(piece);
    if (!url.ok()) return url.status();
    // Port 0 asks for any free port, so a repeat of it is another address.
    if (url->port == 0 || std::ranges::count(urls, *url) == 0) urls.push_back(std::move(*url));
  }
  return urls;
}

std::string to_string(const NodeUrl& url) {
  if (url.scheme == Scheme::kShm) return "shm://" + url.path;
  const bool is_ipv6 = url.host.find(':') != std::string::npos;
  return format_text("%s://%s%s%s:%u", url.scheme == Scheme::kTcp ? "tcp" : "rdma", is_ipv6 ? "[" : "",
                     url.host.c_str(), is_ipv6 ? "]" : "", url.port);
}

}  // namespace farheap
