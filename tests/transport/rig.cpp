#include "tests/transport/rig.h"

#include <poll.h>

#include <algorithm>
#include <cstring>

#include "core/base/random.h"
#include "tests/transport/fake_verbs.h"

namespace farheap::testing {
namespace {

void succeed(Error error) { must(Status{error, describe(error)}); }

}  // namespace

std::vector<std::byte> pattern(std::uint64_t seed, std::size_t bytes) {
  std::vector<std::byte> result(round_up(bytes, sizeof seed));
  Random random{seed};
  for (std::size_t at = 0; seed != 0 && at < bytes; at += sizeof seed) {
    const std::uint64_t word = random.next();
    std::memcpy(&result[at], &word, sizeof word);
  }
  result.resize(bytes);
  return result;
}

Client::Client(std::unique_ptr<Session> opened) : session(std::move(opened)) { open_channel(); }

void Client::open_channel() {
  channel = must(session->open_channel(patiently()));
  key = must(channel->register_buffer(buffer));
}

void Client::resume() {
  channel.reset();
  must(session->resume(patiently()));
  open_channel();
}

std::vector<Completion> Client::await(std::size_t count) const {
  std::vector<Completion> completions(count);
  const Instant deadline = patiently();
  for (std::span<Completion> missing = completions; !missing.empty();) {
    if (monotonic_now() > deadline) throw std::runtime_error("a completion never came");
    if (channel->arm()) wait_for(channel->descriptor(), POLLIN, deadline);
    missing = missing.subspan(channel->poll(missing));
  }
  return completions;
}

std::vector<Completion> Client::run(std::span<const Instruction> batch) const {
  std::vector<Completion> completions;
  for (std::size_t posted = 0; completions.size() < batch.size(); completions.push_back(await(1).front())) {
    posted += channel->post(batch.subspan(posted));
  }
  return completions;
}

Error Client::execute(Instruction instruction, std::size_t bytes) {
  const Segment only = segment(0, bytes);
  instruction.segments = {&only, 1};
  return run({&instruction, 1}).front().error;
}

void Client::fill(const RemoteArea& area, std::uint64_t seed, std::size_t bytes) {
  std::ranges::copy(pattern(seed, bytes), buffer.begin());
  succeed(execute({.opcode = Opcode::kWrite, .mark = Mark::kBarrier, .area = area}, bytes));
}

bool Client::holds(const RemoteArea& area, std::uint64_t seed, std::size_t bytes) {
  std::fill_n(buffer.begin(), bytes, std::byte{0xee});
  succeed(execute({.mark = Mark::kUrgent, .area = area}, bytes));
  return std::memcmp(buffer.data(), pattern(seed, bytes).data(), bytes) == 0;
}

std::uint64_t Client::word(const RemoteArea& area, std::uint64_t offset) {
  succeed(execute({.mark = Mark::kUrgent, .area = area, .offset = offset}, sizeof(std::uint64_t)));
  return first_word_of_buffer();
}

std::uint64_t Client::first_word_of_buffer() const {
  std::uint64_t value = 0;
  std::memcpy(&value, buffer.data(), sizeof value);
  return value;
}

Notice Client::await_notice() const {
  for (;;) {
    if (const std::optional<Notice> notice = session->take_notice()) return *notice;
    if (session->broken() || !wait_for(session->descriptor(), POLLIN, patiently()))
      throw std::runtime_error("no notice came");
  }
}

Rig::Rig(Transport kind) : transport(kind) {
  NodeUrl address{.scheme = is_rdma() ? Scheme::kRdma : Scheme::kTcp, .host = "127.0.0.1", .port = 0};
  if (kind == Transport::kShm) address = {.scheme = Scheme::kShm, .path = directory_.path() + "/node"};
  if (kind == Transport::kRdma) address.host = std::getenv("RDMA_ADDR");
  if (kind == Transport::kFakeRdma) node_options.verbs = session_options.verbs = fake_verbs();
  node_options.listen = {address};
  node_options.capacity_bytes = kCapacityBytes;
  node_options.insecure = kind == Transport::kRdma;
  node_options.threads = 4;
  node_options.handshake_timeout = kPatience;
}

Node& Rig::node() {
  if (node_ != nullptr) return *node_;
  node_ = must(Node::create(node_options));
  node_options.listen = node_->urls();
  node_->set_extension(extension);
  thread_ = std::thread{[node = node_.get()] { node->run(); }};
  return *node_;
}

void Rig::stop() {
  if (node_ == nullptr) return;
  node_->stop();
  thread_.join();
  node_.reset();
}

}  // namespace farheap::testing
