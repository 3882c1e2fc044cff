#include "tests/sim/model_memory.h"

#include <algorithm>
#include <utility>

namespace farheap::sim {

void ModelMemory::install(PageRange pages, const std::byte* frames) {
  for (Page page = pages.begin; page < pages.end; ++page) {
    ModelPage& model = (*this)[page];
    model.woken = true;
    if (!model.mapped || model.present) continue;
    const std::byte* const frame = frames != nullptr ? frames + (page - pages.begin) * kPageBytes : nullptr;
    require(frame != nullptr ? page_holds(frame, model.value) : model.value == 0,
            "a wrong byte was installed");
    model.present = true;
    ++present_pages_;
  }
}

void ModelMemory::take(PageRange pages, std::byte* frames, std::span<Taken> outcomes) {
  for (std::size_t index = 0; index < pages.size(); ++index) {
    ModelPage& model = (*this)[pages.begin + index];
    require(model.mapped, "a page was taken from where nothing is mapped");
    require((model.traits & trait::kKeptLocal) == 0, "a locked page was taken");
    outcomes[index] = !model.present ? Taken::kHole : (model.pinned ? Taken::kRefused : Taken::kOut);
    if (outcomes[index] != Taken::kOut) continue;
    fill_page(frames + index * kPageBytes, model.value);
    model.present = false;
    --present_pages_;
  }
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

void ModelCrew::start(Job& job, std::size_t /*pages*/) {
  if (has_workers_ && random_.one_in(2)) return jobs_.push_back(&job);
  job.run();
}

bool ModelCrew::run_one() {
  if (jobs_.empty()) return false;
  std::swap(jobs_[random_.below(jobs_.size())], jobs_.back());
  jobs_.back()->run();
  jobs_.pop_back();
  return true;
}

}  // namespace farheap::sim
