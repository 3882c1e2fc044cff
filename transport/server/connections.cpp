#include "transport/server/connections.h"

#include <algorithm>
#include <tuple>

namespace farheap {

Status Connections::check_room() const {
  if (count() < limit_) return {};
  return {Error::kBusy, format_text("it has its limit of %zu connections; raise --max-connections", limit_)};
}

Result<Connection*> Connections::add(Descriptor socket, Scheme scheme, Instant deadline) {
  const std::uint64_t id = next_id_++;
  if (Status status = poller_.add(socket.get(), EPOLLIN, id); !status.ok()) return status;
  timed_.push_back(id);
  return &(
      controls_[id] = {
          .id = id, .stream = wire::FrameStream{std::move(socket)}, .scheme = scheme, .deadline = deadline});
}

Connection* Connections::find(std::uint64_t id) {
  const auto found = controls_.find(id);
  return found != controls_.end() ? &found->second : nullptr;
}

void Connections::set_deadline(Connection& connection, Instant deadline) {
  connection.deadline = deadline;
  timed_.push_back(connection.id);
}

void Connections::turn_into_lane(std::uint64_t id, std::unique_ptr<Lane> lane) {
  poller_.remove(lane->socket());
  controls_.erase(id);
  std::ignore = lanes_.add(id, std::move(lane));  // If that fails, its client finds it closed.
}

void Connections::close(std::uint64_t id) {
  if (const Connection* connection = find(id)) poller_.remove(connection->stream.socket());
  controls_.erase(id);
  lanes_.close(id);
}

void Connections::flush(Connection& connection) {
  connection.stream.flush();
  // EPOLLRDHUP reports a close even while requests are not being read.
  const std::uint32_t wanted = (connection.takes_requests() ? EPOLLIN : EPOLLRDHUP) |
                               (connection.stream.unsent_bytes() > 0 ? EPOLLOUT : 0U);
  if (std::exchange(connection.events, wanted) != wanted)
    poller_.change(connection.stream.socket(), wanted, connection.id);
}

Instant Connections::deadline_of(std::uint64_t id) {
  const Connection* const connection = find(id);
  return connection != nullptr ? connection->deadline : kNever;
}

Instant Connections::next_deadline() {
  Instant earliest = kNever;
  std::erase_if(timed_, [&](std::uint64_t id) {
    const Instant deadline = deadline_of(id);
    earliest = std::min(earliest, deadline);
    return deadline == kNever;
  });
  return earliest;
}

std::vector<std::uint64_t> Connections::due(Instant now) {
  std::vector<std::uint64_t> ids;
  std::ranges::copy_if(timed_, std::back_inserter(ids),
                       [&](std::uint64_t id) { return deadline_of(id) <= now; });
  return ids;
}

}  // namespace farheap
