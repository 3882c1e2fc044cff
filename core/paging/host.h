// What a pager needs from the machine: its process's memory, and the time. The agent answers with
// userfaultfd and the helper, the simulator with a model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/base/units.h"
#include "core/paging/evict/take_order.h"
#include "core/paging/table/page.h"

namespace farheap {

struct Installed {
  enum class Stop : std::uint8_t {
    kNone,
    kOccupied,  // The next page is present already, and is left as it is.
    kChanging,  // The mappings are changing. The pager is stepped again, once it has been told how.
  };

  std::uint64_t pages = 0;
  Stop stop = Stop::kNone;
};

class Memory {
 public:
  virtual ~Memory() = default;

  // Makes a prefix of `pages` present with a copy of `frames`, or with zeros if that is null. Wakes the
  // threads that wait for those, or for an occupied page.
  virtual Installed install(PageRange pages, const std::byte* frames) = 0;
  // The same for the plain case, and returns how many pages it did: `install` must try any others. Several
  // threads may be in it at once, while the pager's is in nothing else.
  virtual std::uint64_t try_install(PageRange /*pages*/, const std::byte* /*frames*/) { return 0; }
  // Lets the threads that wait for a page try again.
  virtual void wake(Page page) = 0;

  // False while taking any page out could lose data, or there is nobody to do it.
  virtual bool can_take() = 0;
  // False while the helper is busy with something else, or a change of mappings waits for its answer: a
  // pager that is short of room would otherwise follow each order with another.
  virtual bool is_ready() = 0;
  // True where each call to drop pages costs more than a fault, so that runs should make spans.
  virtual bool takes_spans() = 0;
  // One order at a time. `Pager::on_taken` follows, before the pager is told of any change to a mapping.
  virtual void take(const TakeOrder& order) = 0;
  // Gives up the memory behind frames of an eviction buffer.
  virtual void vacate(std::span<std::byte> frames) = 0;

  // A thread waits for a page that cannot be had. The process must end, with this message.
  virtual void lose(const std::string& message) = 0;
};

// Where a tracer can watch the pager.
class Probes {
 public:
  virtual void fault(Page page) const = 0;
  virtual void fetch(Page page) const = 0;
  virtual void prefetch(Page first, std::size_t pages) const = 0;
  virtual void evict(PageRange run) const = 0;
  virtual void free(PageRange range) const = 0;

 protected:
  ~Probes() = default;  // Trivial, so that one can be a global.
};

class Clock {
 public:
  virtual ~Clock() = default;
  virtual Instant now() = 0;
};

}  // namespace farheap
