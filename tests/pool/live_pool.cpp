#include "tests/pool/live_pool.h"

#include <csignal>
#include <stdexcept>

namespace farheap::testing {

Outcome succeeded(Outcome outcome) {
  if (outcome.status != 0) throw std::runtime_error{outcome.describe()};
  return outcome;
}

LivePool::LivePool(NodeOptions options, Arguments keys)
    : options_(std::move(options)), keys_(std::move(keys)) {
  std::string urls;
  for (int founder = 0; founder < 3; ++founder) {
    urls += nodes_.emplace_back(std::make_unique<NodeProcess>(options_))->url() + ",";
  }
  succeeded(run_farheap(concat({"pool", "init", urls}, keys_)));
}

NodeProcess& LivePool::join(std::size_t seed, const std::string& listen) {
  NodeOptions options = options_;
  if (!listen.empty()) options.listen = listen;
  options.arguments = concat(options.arguments, {"--join", nodes_.at(seed)->url()});
  return *nodes_.emplace_back(std::make_unique<NodeProcess>(options));
}

void LivePool::kill(std::size_t index) {
  nodes_.at(index)->process().signal(SIGKILL);
  nodes_.at(index)->process().wait();
}

Outcome LivePool::run(const Arguments& arguments, std::size_t through) {
  return run_farheap(
      concat(concat({"pool"}, arguments), concat({"--remote", nodes_.at(through)->url()}, keys_)));
}

Json LivePool::status(std::size_t through) {
  return Json{
      succeeded(run_farheap({"pool", "status", "--json", "--remote", nodes_.at(through)->url()})).out};
}

std::string LivePool::field(std::size_t index, const std::string& name, std::size_t through) {
  const Json pool = status(through);
  for (std::size_t row = 0; row < pool.size("members"); ++row) {
    const std::string path = "members/" + std::to_string(row) + "/";
    if (pool.text(path + "url") == nodes_.at(index)->url()) return pool.text(path + name);
  }
  return "absent";
}

}  // namespace farheap::testing
