// When finished instructions are announced. The node asks on tcp, before it sends replies; the client
// asks on rdma, as it picks the work requests to signal. Each lane has a policy, and one thread calls it.
#pragma once

#include <functional>
#include <memory>

#include "core/base/units.h"
#include "core/channel/channel.h"

namespace farheap {

class NotifyPolicy {
 public:
  virtual ~NotifyPolicy() = default;

  // One more instruction is done. True means: announce it now, with all that is held.
  virtual bool on_completion(Mark mark, Instant now) = 0;

  // When what is held must be announced even if nothing more finishes; kNever if nothing is held.
  virtual Instant deadline() const = 0;

  // All that was held has been announced, for whatever reason.
  virtual void on_announced(Instant now) = 0;
};

// Where one of these is left empty, lanes get a `CalibratedPolicy`.
using NotifyPolicyFactory = std::function<std::unique_ptr<NotifyPolicy>()>;

}  // namespace farheap
