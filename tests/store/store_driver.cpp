#include "tests/store/store_driver.h"

#include <algorithm>

namespace farheap::sim {
namespace {

constexpr Duration kMaxWait = std::chrono::seconds{200};

}  // namespace

void StoreDriver::run_until(const std::function<bool()>& condition) {
  const Instant began = now();
  while (!condition()) {
    require(now() - began < kMaxWait, "what the test waits for never happens");
    wait();
    store().poll(now(), {});
  }
}

std::size_t StoreDriver::carry_out(Transfer& transfer) {
  const Instant began = now();
  transfer.key = &fingerprint_key();
  store().submit(transfer);
  for (std::size_t polls = 1;; ++polls) {
    Transfer* finished = nullptr;
    if (store().poll(now(), {&finished, 1}) == 1) return polls;
    require(now() - began < kMaxWait, "a transfer never finishes");
    wait();
  }
}

std::vector<StoredPage> StoreDriver::write(std::size_t count) {
  std::vector<StoredPage> stored;
  while (stored.size() < count) {
    std::vector<Slot> slots(std::min(count - stored.size(), kMaxTransferPages));
    std::size_t given = 0;
    run_until([&] { return (given = store().allocate(slots)) > 0 || store().room() == Room::kNone; });
    if (given == 0) break;
    std::vector<PageIo> ios;
    std::vector<StoredPage> batch;
    for (const Slot slot : std::span(slots).first(given)) {
      std::byte* const page = frame(ios.size());
      fill_page(page, ++last_value_);
      ios.push_back({page, slot, fingerprint_of(fingerprint_key(), page)});
      batch.push_back({slot, ios.back().fingerprint, last_value_});
    }
    Transfer transfer{.kind = Transfer::Kind::kWrite, .pages = ios};
    carry_out(transfer);
    for (std::size_t index = 0; index < given; ++index) batch[index].slot = ios[index].slot;
    if (transfer.failed) release(batch);
    if (!transfer.failed) stored.insert(stored.end(), batch.begin(), batch.end());
  }
  return stored;
}

bool StoreDriver::read(std::span<const StoredPage> pages, Transfer::Kind kind) {
  const std::size_t most = kind == Transfer::Kind::kDemand ? 1 : kMaxTransferPages;
  while (!pages.empty()) {
    const std::span<const StoredPage> batch = pages.first(std::min(most, pages.size()));
    std::vector<PageIo> ios;
    for (const StoredPage& page : batch) ios.push_back({frame(ios.size()), page.slot, page.fingerprint});
    Transfer transfer{.kind = kind, .pages = ios};
    carry_out(transfer);
    if (!transfer.loss.empty()) fatal("%s", transfer.loss.c_str());
    if (transfer.failed) return false;
    for (std::size_t index = 0; index < batch.size(); ++index) {
      require(page_holds(frame(index), batch[index].value), "a wrong byte was read");
    }
    pages = pages.subspan(batch.size());
  }
  return true;
}

void StoreDriver::release(std::span<const StoredPage> pages) {
  for (const StoredPage& page : pages) store().release(page.slot);
}

void StoreDriver::overwrite(std::span<StoredPage> pages, std::size_t stride) {
  for (std::size_t first = 0; first < pages.size(); first += stride * kMaxTransferPages) {
    const std::size_t count = std::min(kMaxTransferPages, (pages.size() - first + stride - 1) / stride);
    for (std::size_t index = 0; index < count; ++index) store().release(pages[first + index * stride].slot);
    const std::vector<StoredPage> fresh = write(count);
    require(fresh.size() == count, "there is no room to overwrite pages");
    for (std::size_t index = 0; index < count; ++index) pages[first + index * stride] = fresh[index];
  }
}

}  // namespace farheap::sim
