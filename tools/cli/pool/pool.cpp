// farheap pool: founds a pool, and drains and removes its members.
#include "tools/cli/pool/pool.h"

#include <cstdio>
#include <cstdlib>

#include "core/settings/quantities.h"
#include "tools/cli/commands.h"
#include "transport/os/clock.h"
#include "transport/pool/drain.h"

namespace farheap::cli {
namespace {

constexpr const char* kDefaultPatience = "30s";
constexpr Duration kProgressInterval = std::chrono::seconds{1};

std::string flag_or_variable(const Arguments& arguments, const char* flag, const char* variable) {
  const char* value = std::getenv(variable);
  return arguments.value(flag, value != nullptr ? value : "");
}

Result<PoolKeys> read_keys(const Arguments& arguments) {
  PoolKeys keys;
  for (const auto& [path, key] :
       {std::pair{flag_or_variable(arguments, "key-file", "FARHEAP_KEY_FILE"), &keys.key},
        std::pair{arguments.value("admin-key-file"), &keys.admin_key}}) {
    if (path.empty()) continue;
    const Result<Key> read = Key::read_file(path);
    if (!read.ok()) return read.status();
    *key = *read;
  }
  return keys;
}

// The pool, and the member that the URL operand names.
struct Subject {
  PoolAdmin admin;
  Member member;
};

Result<Subject> find_subject(const Arguments& arguments) {
  const Result<NodeUrl> url = parse_node_url(arguments.value("URL"));
  if (!url.ok()) return url.status();
  Result<PoolAdmin> admin = connect_to_pool(arguments, *url);
  if (!admin.ok()) return admin.status();
  admin->read_log();  // Without a majority the change is refused, with a better reason than there is here.
  Result<Member> member = admin->find_member(*url);
  if (!member.ok()) return member.status();
  return Subject{std::move(*admin), std::move(*member)};
}

Result<int> init(const Arguments& arguments) {
  const Result<std::vector<NodeUrl>> urls = parse_node_urls(arguments.value("URLS"));
  if (!urls.ok()) return urls.status();
  const Result<PoolKeys> keys = read_keys(arguments);
  if (!keys.ok()) return keys.status();
  const Result<PoolAdmin> admin = PoolAdmin::found(*urls, *keys);
  if (!admin.ok()) return admin.status();
  std::printf("founded pool %016lx with %zu members\n", admin->known().pool_id,
              admin->known().members.size());
  return 0;
}

Status watch_drain(PoolAdmin& admin, const Member& member, Duration patience) {
  Instant next_line;
  return await_drained(admin, member, patience, [&](const Holders& left) {
    if (left.count == 0 || monotonic_now() < next_line) return true;
    std::printf("draining %s: %s left, held by %lu client%s\n", to_string(member.url).c_str(),
                format_size(left.bytes).c_str(), left.count, left.count == 1 ? "" : "s");
    std::fflush(stdout);
    next_line = deadline_in(kProgressInterval);
    return true;
  });
}

Result<int> drain(const Arguments& arguments) {
  const Result<Duration> patience = parse_duration(arguments.value("timeout", kDefaultPatience));
  if (!patience.ok()) return Status{Error::kInvalid, "--timeout: " + patience.status().message()};
  Result<Subject> subject = find_subject(arguments);
  if (!subject.ok()) return subject.status();
  auto& [admin, member] = *subject;
  const std::string url = to_string(member.url);
  if (arguments.has("cancel")) {
    if (Status status = admin.change({Change::Kind::kReactivate, member}); !status.ok()) return status;
    std::printf("%s is back in service\n", url.c_str());
    return 0;
  }

  if (const Result<Session*> session = admin.session_with(member); !session.ok()) {
    return Status{session.status().error(),
                  session.status().message() +
                      "; only a running node can be drained, and `farheap pool remove` forgets a dead one"};
  }
  if (Status status = admin.change({Change::Kind::kDrain, member}); !status.ok()) return status;
  const Status drained = watch_drain(admin, member, *patience);
  if (drained.ok()) {
    std::printf("%s is drained, and safe to stop\n", url.c_str());
    return 0;
  }
  // A drain that somebody else began is not ours to call off.
  const bool restored =
      member.state == MemberState::kActive && admin.change({Change::Kind::kReactivate, member}).ok();
  return Status{drained.error(), drained.message() + ". The drain lost nothing; the node is " +
                                     (restored ? "back in service" : "still draining") +
                                     ", and not safe to stop"};
}

Result<int> remove(const Arguments& arguments) {
  Result<Subject> subject = find_subject(arguments);
  if (!subject.ok()) return subject.status();
  auto& [admin, member] = *subject;
  const std::string url = to_string(member.url);
  if (const Result<Session*> session = admin.session_with(member);
      session.ok() && (*session)->node().used_bytes > 0) {
    return Status{Error::kBusy, url + " still holds " + format_size((*session)->node().used_bytes) +
                                    "; first run `farheap pool drain " + url + "`"};
  }
  if (Status status = admin.change({Change::Kind::kRemove, member}); !status.ok()) return status;
  std::printf("%s is removed from the pool\n", url.c_str());
  return 0;
}

Option admin_key_option() { return {"admin-key-file", "FILE", "The members' admin key, if they have one"}; }

Command init_command() {
  return {
      .name = "init",
      .summary = "Found a pool from three or five running nodes",
      .description =
          "The nodes become the pool's first members and the acceptors of its log. A pool is founded once: "
          "later nodes, and restarted ones, enter with `farheap serve --join`.\n"
          "Give addresses that every member and client can reach, all tcp:// or all rdma://.",
      .options = {pool_key_option(), admin_key_option()},
      .operands = {{"URLS", "The nodes, comma-separated"}},
      .examples = {"farheap pool init tcp://mem1,tcp://mem2,tcp://mem3 --key-file key"},
      .run = init,
  };
}

Command drain_command() {
  return {
      .name = "drain",
      .summary = "Move running programs' pages off a member",
      .description =
          "Shows progress, and returns with status 0 when it is safe to stop the node. If the other members "
          "have no room, or a client does not answer, it says so and puts the node back in service.\n"
          "Interrupting this command leaves the node draining.",
      .options = {pool_remote_option(),
                  pool_key_option(),
                  admin_key_option(),
                  {"timeout", "TIME",
                   std::string{"Give up when nothing has moved for this long; default "} + kDefaultPatience},
                  {"cancel", "", "Put a draining or drained member back in service"}},
      .operands = {{"URL", "The member"}},
      .examples = {"farheap pool drain tcp://mem2 --remote tcp://mem1"},
      .run = drain,
  };
}

Command remove_command() {
  return {
      .name = "remove",
      .summary = "Take a drained or dead member out of the pool",
      .description =
          "Refuses a member that answers and still holds pages. A removed node lends nothing more, and "
          "returns only by a restart with --join.",
      .options = {pool_remote_option(), pool_key_option(), admin_key_option()},
      .operands = {{"URL", "The member"}},
      .examples = {"farheap pool remove tcp://mem2 --remote tcp://mem1"},
      .run = remove,
  };
}

}  // namespace

Option pool_remote_option() { return {"remote", "URLS", "Any member of the pool; default FARHEAP_REMOTE"}; }
Option pool_key_option() { return {"key-file", "FILE", "The members' key; default FARHEAP_KEY_FILE"}; }

Result<PoolAdmin> connect_to_pool(const Arguments& arguments, const std::optional<NodeUrl>& fallback) {
  const Result<PoolKeys> keys = read_keys(arguments);
  if (!keys.ok()) return keys.status();
  const std::string remote = flag_or_variable(arguments, "remote", "FARHEAP_REMOTE");
  if (remote.empty() && fallback) return PoolAdmin::connect({*fallback}, *keys);
  if (remote.empty()) return Status{Error::kInvalid, "name any member of the pool with --remote URL"};
  const Result<std::vector<NodeUrl>> seeds = parse_node_urls(remote);
  if (!seeds.ok()) return seeds.status();
  return PoolAdmin::connect(*seeds, *keys);
}

Command pool_command() {
  return {
      .name = "pool",
      .summary = "Found and manage a pool of nodes",
      .description =
          "A pool is a set of nodes that agree on who is in it. A program that is given any one member uses "
          "them all, and follows as members are added, drained and lost.",
      .subcommands = {init_command(), pool_status_command(), drain_command(), remove_command()},
  };
}

}  // namespace farheap::cli
