#include "transport/server/node.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include <algorithm>

#include "transport/os/clock.h"
#include "transport/os/entropy.h"
#include "transport/os/system_error.h"
#include "transport/server/gate.h"

namespace farheap {
namespace {

// Tokens from zero up are listeners.
constexpr std::uint64_t kWakeupToken = Connections::kFirstId - 1;
constexpr std::size_t kEventsPerTurn = 64;
// The default of 50 µs would be several times the delays that lanes ask for.
constexpr unsigned long kTimerSlackNanoseconds = 1000;

bool shares_files(const NodeOptions& options) {
  return std::ranges::count(options.listen, Scheme::kShm, &NodeUrl::scheme) > 0 && MemoryFile::available();
}

// Past this many, they would only wait for the lock.
std::size_t usual_threads() {
  constexpr int kMostThreads = 16;
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return std::clamp(CPU_COUNT(&cores), 1, kMostThreads);
}

NodeStats initial_stats(const NodeOptions& options) {
  utsname host{};
  ::uname(&host);
  return {.version = FARHEAP_VERSION,
          .host = host.nodename,
          .incarnation = random_value<std::uint64_t>(),
          .capacity_bytes = options.capacity_bytes,
          .quota_bytes = options.quota_bytes};
}

}  // namespace

Result<std::unique_ptr<Node>> Node::create(NodeOptions options) {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  Result<Wakeup> wakeup = Wakeup::create();
  if (!wakeup.ok()) return wakeup.status();
  std::unique_ptr<Node> node{new Node{std::move(options), std::move(*poller), std::move(*wakeup)}};
  if (Status status = node->start(); !status.ok()) return status;
  return node;
}

Node::Node(NodeOptions options, Poller poller, Wakeup wakeup)
    : options_(std::move(options)),
      stats_(initial_stats(options_)),
      poller_(std::move(poller)),
      wakeup_(std::move(wakeup)),
      inventory_(stats_, shares_files(options_), wakeup_),
      responder_(options_.verbs),
      lender_(inventory_, stats_),
      lanes_(poller_, mutex_),
      connections_(poller_, lanes_, options_.max_connections),
      tenants_(options_, stats_, connections_, lender_),
      dispatcher_(options_, stats_, connections_, tenants_, lender_, responder_, inventory_.in_files()) {}

Node::~Node() {
  lanes_.stop();
  inventory_.stop();
}

Status Node::start() {
  for (const NodeUrl& url : options_.listen) {
    if (Status status = listen(url); !status.ok()) return status;
  }
  Result<Descriptor> spare = duplicate(wakeup_.descriptor());
  if (!spare.ok()) return spare.status();
  spare_ = std::move(*spare);
  if (Status status = poller_.add(wakeup_.descriptor(), EPOLLIN, kWakeupToken); !status.ok()) return status;
  const std::size_t threads = options_.threads != 0 ? options_.threads : usual_threads();
  if (Status status = lanes_.prepare(threads - 1); !status.ok()) return status;
  return inventory_.start();
}

Status Node::listen(const NodeUrl& url) {
  Result<std::unique_ptr<Listener>> listener = Listener::open(url, options_);
  if (!listener.ok()) return listener.status();
  const int socket = (*listener)->socket();
  if (url.scheme == Scheme::kRdma) {
    const auto device = responder_.device_at(local_address(socket));
    if (!device.ok()) return within(device.status(), "cannot listen on " + to_string(url));
  }
  urls_.push_back((*listener)->url());
  listeners_.push_back(std::move(*listener));
  return poller_.add(socket, EPOLLIN, listeners_.size() - 1);
}

void Node::run() {
  ::prctl(PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
  while (!stopped_.load()) turn(kNever);
}

bool Node::turn(Instant deadline) {
  std::unique_lock lock{mutex_};
  deadline = std::min({deadline, lanes_.first().next_deadline(), connections_.next_deadline(),
                       tenants_.next_expiry(), next_step_});
  if (drain_) deadline = std::min(deadline, drain_->due());
  lock.unlock();
  std::array<epoll_event, kEventsPerTurn> buffer;
  const std::span<epoll_event> events = poller_.wait(buffer, deadline);
  lock.lock();
  lanes_.first().serve(events);
  for (const epoll_event& event : events) on_event(event);
  on_time(monotonic_now());
  return !events.empty();
}

void Node::on_event(const epoll_event& event) {
  const std::uint64_t token = event.data.u64;
  if (token == kWakeupToken) return on_wakeup();
  if (token < listeners_.size()) return accept(*listeners_[token]);
  serve_connection(token, event.events);
}

void Node::on_wakeup() {
  wakeup_.clear();
  for (const std::function<void()>& task : std::exchange(tasks_, {})) task();
  for (const std::uint64_t id : dispatcher_.answer_pending_grants()) serve_connection(id, 0);
  const unsigned terminations = terminations_.load();
  if (terminations > 1) return stop();
  if (terminations == 1 && !std::exchange(terminating_, true)) begin_termination();
}

void Node::begin_termination() {
  NodeExtension* const extension = tenants_.extension();
  if (extension != nullptr && extension->on_terminate()) return;
  drain_.emplace();
  set_draining(true);
  if (stats_.slabs > 0)
    log_line("draining before stopping; a second signal stops at once, and loses what is still here");
}

void Node::stop_if_drained(Instant now) {
  if (!drain_) return;
  if (stats_.slabs == 0) return stop();
  if (now < drain_->due()) return;
  if (const auto line = drain_->next_line(now, tenants_.clients())) log_line("%s", line->c_str());
}

void Node::on_time(Instant now) {
  for (const std::uint64_t id : connections_.due(now)) {
    if (Connection* connection = connections_.find(id)) {
      ++stats_.refusals;
      connection->stream.queue(refusal({Error::kTimedOut, "the handshake took too long"}));
      disconnect(*connection);
    }
  }
  tenants_.expire(now);
  if (now >= next_step_) next_step_ = tenants_.extension()->step(now);
  stop_if_drained(now);
}

void Node::accept(const Listener& listener) {
  Descriptor socket = accept_from(listener.socket());
  if (!socket.valid()) {
    if (errno != EMFILE && errno != ENFILE) return;
    spare_.reset();
    turn_away(accept_from(listener.socket()), no_descriptor_left());
    if (Result<Descriptor> spare = duplicate(wakeup_.descriptor()); spare.ok()) spare_ = std::move(*spare);
    return;
  }
  const Scheme scheme = listener.url().scheme;
  Status welcome = connections_.check_room();
  if (welcome.ok()) welcome = check_user(socket.get(), scheme, options_);
  if (!welcome.ok()) return turn_away(std::move(socket), welcome);
  if (!connections_.add(std::move(socket), scheme, deadline_in(options_.handshake_timeout)).ok())
    ++stats_.refusals;
}

void Node::turn_away(Descriptor socket, const Status& reason) {
  ++stats_.refusals;
  wire::FrameStream stream{std::move(socket)};
  stream.queue(refusal(reason));
  stream.flush();
}

void Node::serve_connection(std::uint64_t id, std::uint32_t events) {
  Connection* connection = connections_.find(id);
  if (connection == nullptr) return;
  // A failure to send is not the end yet: a client's last requests may still be unread.
  connection->stream.flush();
  const bool closed = connection->takes_requests() ? !connection->stream.fill()
                                                   : (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
  const Status breach = serve_requests(id);
  connection = connections_.find(id);
  if (connection == nullptr) return;
  if (!breach.ok()) {
    ++stats_.refusals;
    connection->stream.queue(refusal(breach));
  }
  if (closed || !breach.ok()) return disconnect(*connection);
  connections_.flush(*connection);
}

Status Node::serve_requests(std::uint64_t id) {
  const auto malformed = [] { return Status{Error::kMalformed, "it could not make sense of a request"}; };
  while (Connection* connection = connections_.find(id)) {
    if (connection->stream.is_passing()) connection->stream.flush();
    if (!connection->takes_requests()) break;
    const std::optional<wire::Frame> frame = connection->stream.next();
    if (!frame) return connection->stream.malformed() ? malformed() : Status{};
    if (connection->stage != Connection::Stage::kGreeted) {
      if (Status status = advance_handshake(*connection, *frame, options_); !status.ok()) return status;
    } else if (!dispatcher_.dispatch(*connection, *frame)) {
      return malformed();
    }
  }
  return {};
}

void Node::disconnect(Connection& connection) {
  connection.stream.flush();
  Tenant* const tenant = tenants_.find(connection.session);
  connections_.close(connection.id);
  if (tenant != nullptr) tenants_.on_disconnected(*tenant);
}

void Node::set_extension(NodeExtension* extension) {
  const std::lock_guard lock{mutex_};
  tenants_.set_extension(extension);
  next_step_ = extension != nullptr ? Instant{} : kNever;
}

Status Node::adopt_connection(Descriptor socket) {
  const std::lock_guard lock{mutex_};
  return connections_.add(std::move(socket), Scheme::kShm, kNever).status();
}

void Node::stop() {
  stopped_.store(true);
  wakeup_.signal();
}

void Node::terminate() {
  terminations_.fetch_add(1);
  wakeup_.signal();
}

NodeStats Node::stats() const {
  const std::lock_guard lock{mutex_};
  return tenants_.stats();
}

std::vector<ClientInfo> Node::clients() const {
  const std::lock_guard lock{mutex_};
  return tenants_.clients();
}

void Node::set_draining(bool draining) {
  const std::lock_guard lock{mutex_};
  if (drain_) draining = true;  // Nothing calls off a termination.
  if (std::exchange(stats_.draining, draining) != draining) tenants_.publish(tenants_.bulletin());
}

void Node::set_bulletin(std::string bulletin) {
  CHECK(bulletin.size() <= kMaxExtensionBytes);
  const std::lock_guard lock{mutex_};
  if (bulletin != tenants_.bulletin()) tenants_.publish(std::move(bulletin));
}

void Node::post(std::function<void()> task) {
  const std::lock_guard lock{mutex_};
  tasks_.push_back(std::move(task));
  wakeup_.signal();
}

void Node::reply(RequestId id, const Result<std::string>& answer) {
  if (answer.ok()) CHECK(answer->size() <= kMaxExtensionBytes);
  post([this, id = static_cast<std::uint64_t>(id), answer] {
    Connection* const connection = connections_.find(id);
    if (connection == nullptr || !std::exchange(connection->awaits_extension, false)) return;
    connection->stream.queue(answer.ok() ? wire::Frame{.body = wire::encode(wire::Text{*answer})}
                                         : refusal(answer.status()));
    serve_connection(id, 0);
  });
}

Result<std::span<std::byte>> Node::create_region(const std::string& name, std::uint64_t bytes,
                                                 AtomicRoute atomics) {
  CHECK(is_reserved(name));
  const std::lock_guard lock{mutex_};
  const Result<std::shared_ptr<Area>> region = inventory_.create_region(
      {.name = name, .bytes = bytes, .atomics = atomics, .lifetime = RegionLifetime::kUntilRemoved}, 0);
  if (!region.ok()) return region.status();
  return std::span{(*region)->data(), bytes};
}

}  // namespace farheap
