// Keeps the session with one node: opens it, resumes it, and tells the store what becomes of it.
// Only the control thread calls it, `leave` excepted.
#pragma once

#include <memory>
#include <optional>

#include "transport/client/backend.h"
#include "transport/client/session/session.h"

namespace farheap {

class NodeBackend final : public Backend {
 public:
  class Peers {
   public:
    virtual ~Peers() = default;

    // True if a backend other than `asker` has a session with this very node, under another URL.
    virtual bool reach(std::uint64_t incarnation, const NodeBackend& asker) const = 0;
    virtual void on_bulletin(const std::string& bulletin) = 0;
  };

  NodeBackend(NodeId id, BackendContext& context, Peers& peers, NodeUrl url);
  ~NodeBackend() override;

  const NodeUrl& url() const { return url_; }
  const Session* session() const { return session_.get(); }
  bool holds_slabs() const { return slabs_ > 0; }

  // What a pool says of the node. A zero host leaves that to the node.
  void set_standing(Standing standing, std::uint64_t host);
  // Gives the backend, which holds no slab, to another node.
  void reassign(const NodeUrl& url);
  // Has the session end as soon as its connection closes. Any thread may call it, and it does nothing
  // while another is using the session.
  void leave();

  void step() override;

 private:
  Result<std::unique_ptr<Channel>> connect() override;
  Result<RemoteArea> grant(std::uint64_t bytes) override;
  void release(const RemoteArea& area) override;
  void annotate(NodeEvent& event) const override;

  std::string name() const { return to_string(url_); }
  Instant deadline(Duration least) const;
  Result<std::unique_ptr<Channel>> open_channel();
  Result<std::unique_ptr<Channel>> stage(std::unique_ptr<Channel> channel) const;
  Status resume();
  Status open_session();
  void lose_session(std::string cause);
  void watch();
  void unwatch();
  void list();

  Peers& peers_;
  NodeUrl url_;
  Standing standing_ = Standing::kActive;
  std::uint64_t host_ = 0;
  std::optional<Standing> listed_as_;
  std::optional<std::uint64_t> alias_of_;  // The incarnation of a node that another backend reaches.

  std::unique_ptr<Session> session_;
  std::unique_ptr<Session> former_;  // Kept until the store has destroyed its channel.
  PageCipher* cipher_ = nullptr;     // For the whole life of the session, if its pages are sealed.
  std::size_t slabs_ = 0;
  int watched_ = -1;
  bool holds_for_absent_ = false;  // As of the last refusal.
  bool needs_resume_ = false;
  bool told_of_break_ = false;
  Duration patience_{};  // Grows with each call that times out.
};

}  // namespace farheap
