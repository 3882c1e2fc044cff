#include "transport/client/backend.h"

namespace farheap {

void Backend::serve(const NodeRequest& request) {
  using Kind = NodeEvent::Kind;
  NodeEvent answer{.ticket = request.ticket};
  switch (request.kind) {
    case NodeRequest::Kind::kConnect: {
      Result<std::unique_ptr<Channel>> channel = connect_for_pager();
      answer.kind = channel.ok() ? Kind::kConnected : Kind::kUnreachable;
      answer.text = channel.status().message();
      if (channel.ok()) answer.channel = std::move(*channel);
      break;
    }
    case NodeRequest::Kind::kGrant: {
      const Result<RemoteArea> area = grant(request.bytes);
      answer.kind = area.ok() ? Kind::kGranted : Kind::kRefused;
      answer.error = area.status().error();
      answer.text = area.status().message();
      if (area.ok()) answer.area = *area;
      break;
    }
    case NodeRequest::Kind::kRelease:
      for (const RemoteArea& area : request.areas) release(area);
      step();
      return;
  }
  // News of a break goes first, or the store would only ask again.
  if (answer.kind != Kind::kConnected) step();
  annotate(answer);
  post(std::move(answer));
}

Result<std::unique_ptr<Channel>> Backend::connect_for_pager() {
  Result<std::unique_ptr<Channel>> channel = connect();
  if (!channel.ok() || (*channel)->descriptor() < 0) return channel;
  // It leaves the set when the channel closes it.
  if (Status added = context_.mailbox.data().add((*channel)->descriptor(), EPOLLIN, 0); !added.ok())
    return added;
  return channel;
}

void Backend::post(NodeEvent event) {
  event.node = id_;
  context_.mailbox.post(std::move(event));
}

}  // namespace farheap
