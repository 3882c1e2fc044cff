#include "tools/cli/serve/node_process.h"

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "core/settings/quantities.h"

namespace farheap::cli {
namespace {

std::atomic<Node*> running_node{nullptr};

void on_signal(int number) {
  const int saved = errno;
  if (Node* const node = running_node.load()) number == SIGTERM ? node->terminate() : node->stop();
  errno = saved;
}

// What nohup, or a shell that starts a job in the background, has set aside stays so.
void catch_unless_ignored(int number) {
  if (std::signal(number, on_signal) == SIG_IGN) std::signal(number, SIG_IGN);
}

}  // namespace

void raise_node_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_FSIZE}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(resource, &limit);
  }
}

void serve_until_stopped(Node& node) {
  running_node.store(&node);
  // A reader of our messages that goes away must not take the clients' memory with it.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGTERM, on_signal);
  catch_unless_ignored(SIGINT);
  catch_unless_ignored(SIGHUP);
  for (const NodeUrl& url : node.urls()) std::printf("listening %s\n", to_string(url).c_str());
  std::fflush(stdout);
  node.run();
  running_node.store(nullptr);
  if (const NodeStats left = node.stats(); left.used_bytes > 0) {
    log_line("stopped; %s in slabs and %s in named regions are lost",
             format_size(left.used_bytes - left.region_bytes).c_str(),
             format_size(left.region_bytes).c_str());
  }
}

}  // namespace farheap::cli
