#include "tests/pool/etcd_cluster.h"

#include <poll.h>

#include <stdexcept>

#include "tests/pool/measuring.h"
#include "transport/os/clock.h"

namespace farheap::testing {
namespace {

// HTTP/2 frames.
constexpr std::size_t kFrameHeaderBytes = 9;
enum class FrameType : std::uint8_t { kData = 0, kHeaders = 1, kSettings = 4, kPing = 6, kWindowUpdate = 8 };
constexpr std::uint8_t kEndStream = 1;
constexpr std::uint8_t kAcknowledge = 1;
constexpr std::uint8_t kEndHeaders = 4;
constexpr std::size_t kMessagePrefixBytes = 5;

std::string big_endian(std::size_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string frame(FrameType type, std::uint8_t flags, std::uint32_t stream, const std::string& payload) {
  return big_endian(payload.size(), 3) + static_cast<char>(type) + static_cast<char>(flags) +
         big_endian(stream, 4) + payload;
}

std::string literal_header(const std::string& name, const std::string& value) {
  return '\0' + big_endian(name.size(), 1) + name + big_endian(value.size(), 1) + value;
}

std::string varint(std::size_t value) {
  std::string text;
  for (; value >= 0x80; value >>= 7) text += static_cast<char>(value | 0x80);
  return text + static_cast<char>(value);
}

// A field of a protocol buffer, undecoded. Empty if it is absent.
std::string_view field_of(std::string_view message, unsigned number) {
  const auto take_varint = [&message] {
    std::size_t value = 0;
    for (unsigned shift = 0; !message.empty() && shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(message.front());
      message.remove_prefix(1);
      value |= std::size_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    return value;
  };
  while (!message.empty()) {
    const std::size_t key = take_varint();
    const std::string_view start = message;
    const std::size_t value = take_varint();
    const bool has_length = key % 8 == 2;
    const std::string_view field =
        has_length ? message.substr(0, value) : start.substr(0, start.size() - message.size());
    if (key / 8 == number) return field;
    if (has_length) message.remove_prefix(field.size());
  }
  return {};
}

std::string http_url(std::uint16_t port) { return "http://127.0.0.1:" + std::to_string(port); }

}  // namespace

EtcdClient::EtcdClient(std::uint16_t port)
    : socket_(must(connect_to(loopback(port), deadline_in(kPatience)))) {
  write_all(socket_.get(), "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(FrameType::kSettings, 0, 0, "") +
                               frame(FrameType::kWindowUpdate, 0, 0, big_endian(kGiB, 4)));
}

bool EtcdClient::receive(std::size_t bytes, Instant deadline) {
  while (received_.size() < bytes) {
    std::array<char, 4096> chunk;
    if (!wait_for(socket_.get(), POLLIN, deadline)) return false;
    const ssize_t count = read(socket_.get(), chunk.data(), chunk.size());
    if (count <= 0) throw std::runtime_error{"etcd closed the connection"};
    received_.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return true;
}

// Only a call that succeeds is answered with data.
std::optional<std::string> EtcdClient::call(const std::string& method, const std::string& message,
                                            Instant deadline) {
  const std::string headers =
      literal_header(":method", "POST") + literal_header(":scheme", "http") +
      literal_header(":path", "/etcdserverpb." + method) + literal_header(":authority", "etcd") +
      literal_header("content-type", "application/grpc") + literal_header("te", "trailers");
  write_all(socket_.get(), frame(FrameType::kHeaders, kEndHeaders, next_stream_, headers) +
                               frame(FrameType::kData, kEndStream, next_stream_,
                                     '\0' + big_endian(message.size(), 4) + message));
  next_stream_ += 2;
  while (receive(kFrameHeaderBytes, deadline)) {
    const auto byte = [this](std::size_t index) -> std::size_t {
      return static_cast<std::uint8_t>(received_[index]);
    };
    const std::size_t length = byte(0) << 16 | byte(1) << 8 | byte(2);
    if (!receive(kFrameHeaderBytes + length, deadline)) break;
    const auto type = static_cast<FrameType>(byte(3));
    const bool wants_answer =
        (type == FrameType::kSettings || type == FrameType::kPing) && (byte(4) & kAcknowledge) == 0;
    const std::string payload = received_.substr(kFrameHeaderBytes, length);
    received_.erase(0, kFrameHeaderBytes + length);
    if (type == FrameType::kData && length >= kMessagePrefixBytes) return payload.substr(kMessagePrefixBytes);
    if (wants_answer)
      write_all(socket_.get(), frame(type, kAcknowledge, 0, type == FrameType::kPing ? payload : ""));
  }
  return std::nullopt;
}

bool EtcdClient::put(const std::string& value, Instant deadline) {
  return call("KV/Put", "\x0a\x04pool\x12" + varint(value.size()) + value, deadline).has_value();
}

bool EtcdClient::is_leader() {
  const std::string status = call("Maintenance/Status", "", deadline_in(kPatience)).value_or("");
  const std::string_view leader = field_of(status, 4);
  return !leader.empty() && leader == field_of(field_of(status, 1), 2);
}

void EtcdClient::await_close() const { wait_for(socket_.get(), POLLRDHUP, deadline_in(kPatience)); }

EtcdCluster::EtcdCluster(const std::string& directory, const Arguments& options) {
  std::array<std::uint16_t, 3> peer_ports{};
  std::string cluster;
  std::vector<Descriptor> reserved;
  for (std::size_t member = 0; member < members_.size(); ++member) {
    for (std::uint16_t* port : {&client_ports_[member], &peer_ports[member]}) {
      *port = local_address(reserved.emplace_back(must(listen_on(loopback(0)))).get()).port();
    }
    cluster += format_text("%sm%zu=%s", member == 0 ? "" : ",", member, http_url(peer_ports[member]).c_str());
  }
  reserved.clear();
  for (std::size_t member = 0; member < members_.size(); ++member) {
    const std::string name = "m" + std::to_string(member);
    const std::string client = http_url(client_ports_[member]);
    const std::string peer = http_url(peer_ports[member]);
    members_[member] = std::make_unique<Process>(
        concat({"etcd", "--name", name, "--data-dir", format_text("%s/%s", directory.c_str(), name.c_str()),
                "--listen-client-urls", client, "--advertise-client-urls", client, "--listen-peer-urls", peer,
                "--initial-advertise-peer-urls", peer, "--initial-cluster", cluster},
               options));
  }
  for (const std::unique_ptr<Process>& member : members_) {
    if (!eventually([&] { return contains(member->err(), "serving insecure client requests"); })) {
      throw std::runtime_error{"etcd did not start: " + member->err()};
    }
  }
  const auto found_leader = [this] { return connect(leader_ = (leader_ + 1) % members_.size()).is_leader(); };
  if (!eventually(found_leader)) throw std::runtime_error{"etcd chose no leader"};
}

}  // namespace farheap::testing
