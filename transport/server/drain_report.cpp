#include "transport/server/drain_report.h"

#include <algorithm>
#include <functional>

#include "core/settings/quantities.h"

namespace farheap {

std::string list_clients(std::span<const ClientInfo> named, std::size_t count) {
  std::string text;
  for (const ClientInfo& client : named) {
    text += format_text("%s%s at %s (%s%s)", text.empty() ? "" : ", ", client.name.c_str(),
                        client.address.c_str(), format_size(client.slab_bytes).c_str(),
                        client.connected ? "" : ", disconnected");
  }
  if (count > named.size()) text += format_text(" and %zu more", count - named.size());
  return text;
}

std::optional<std::string> DrainReport::next_line(Instant now, std::vector<ClientInfo> clients) {
  due_ = now + kInterval;
  std::erase_if(clients, [](const ClientInfo& client) { return client.slab_bytes == 0; });
  std::ranges::sort(clients, std::greater{}, &ClientInfo::slab_bytes);
  std::string line =
      "waiting for these clients to move their pages or end: " +
      list_clients(std::span{clients}.first(std::min(clients.size(), kMaxNamed)), clients.size());
  if (std::exchange(last_line_, line) == line) return std::nullopt;
  return line;
}

}  // namespace farheap
