#include "tests/sim/model_memory.h"

namespace farheap::sim {

Installed ModelMemory::install(PageRange pages, const std::byte* frames) {
  for (std::uint64_t done = 0; done < pages.size(); ++done) {
    // A change that has begun may show only part of the way through.
    if (is_changing && (done + 1 == pages.size() || parts_.random.one_in(2))) {
      ++parts_.setbacks.changing;
      return {done, Installed::Stop::kChanging};
    }
    ModelPage& model = (*this)[pages.begin + done];
    model.woken = true;
    if (!model.mapped || model.present) {
      require(frames == nullptr, "contents were installed where no page is missing");
      parts_.setbacks.occupied += model.discarded ? 1 : 0;
      return {done, Installed::Stop::kOccupied};
    }
    require(frames != nullptr ? page_holds(frames + done * kPageBytes, model.value) : model.value == 0,
            "a wrong byte was installed");
    model.present = true;
    ++present_pages_;
  }
  return {pages.size()};
}

void ModelMemory::take(const TakeOrder& order) {
  require(!has_order() && is_ready(), "the helper was given an order while it was busy");
  require((order.first_frame + order.page_count) * kPageBytes <= parts_.frames.size(),
          "an order has too few frames");
  order_ = order;
  run_ = position_ = 0;
  frame_ = order.first_frame;
}

const TakeReport* ModelMemory::work() {
  const PageRange run = order_.runs[run_];
  const bool skips = is_changing || parts_.random.one_in(50);
  parts_.setbacks.skipped += skips ? 1 : 0;
  for (Page page = order_.joins[run_] ? order_.runs[run_ - 1].end : run.begin; page < run.begin && !skips;
       ++page) {
    const ModelPage& gap = (*this)[page];
    require(gap.mapped && (!gap.present || gap.discarded || gap.value == 0),
            "a page in a gap was dropped with its span");
  }
  for (Page page = run.begin; page < run.end; ++page, ++position_) {
    report_.outcomes[position_] = skips ? Taken::kSkipped : take((*this)[page]);
  }
  if (++run_ < order_.run_count) return nullptr;
  require(position_ == order_.page_count, "an order miscounts its pages");
  order_.run_count = 0;
  return &report_;
}

Taken ModelMemory::take(ModelPage& page) {
  require(page.mapped, "a page was taken from where nothing is mapped");
  require((page.traits & trait::kKeptLocal) == 0, "a locked page was taken");
  require(!page.discarded, "a discarded page was saved");
  if (!page.present) return Taken::kZero;
  page.refused = page.pinned || parts_.random.one_in(200);
  parts_.setbacks.refused += page.refused ? 1 : 0;
  if (page.refused) return Taken::kRefused;
  page.present = false;
  --present_pages_;
  std::byte* const frame = &parts_.frames[frame_ * kPageBytes];
  copy_out(page, frame);
  if (is_zero_page(frame)) return Taken::kZero;
  report_.fingerprints[position_] = fingerprint_of(fingerprint_key(), frame);
  if (order_.has_copy[position_] && order_.copies[position_] == report_.fingerprints[position_])
    return Taken::kUnchanged;
  ++frame_;
  return Taken::kChanged;
}

void ModelMemory::vacate(std::span<std::byte> frames) {
  for (std::size_t at = 0; at < frames.size(); at += kPageBytes) frames[at] = ~frames[at];
}

void ModelMemory::set(Page page, ModelPage contents) {
  ModelPage& model = (*this)[page];
  contents.woken = model.woken;
  present_pages_ += (contents.present ? 1 : 0) - (model.present ? 1 : 0);
  model = contents;
}

}  // namespace farheap::sim
