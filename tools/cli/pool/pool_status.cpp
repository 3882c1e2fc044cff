// farheap pool status: the members as the log has them, each with its own figures.
#include <algorithm>
#include <cstdio>

#include "core/settings/quantities.h"
#include "core/stats/json_writer.h"
#include "core/stats/plain_text.h"
#include "tools/cli/pool/pool.h"

namespace farheap::cli {
namespace {

struct Row {
  Member member;
  const char* role = "member";
  std::optional<NodeStats> node;  // Nothing if it does not answer.
};

struct PoolReport {
  Membership pool;
  bool has_majority = false;
  std::vector<Row> rows;
};

PoolReport survey_pool(PoolAdmin& admin) {
  const bool has_majority = admin.read_log();
  PoolReport report{admin.known(), has_majority};
  const std::vector<std::optional<NodeStats>> nodes = admin.survey();
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const Member& member = report.pool.members[index];
    if (member.state == MemberState::kRemoved) continue;
    report.rows.push_back({member, report.pool.is_acceptor(member.id) ? "acceptor" : "member", nodes[index]});
  }
  for (const MemberId id : report.pool.acceptors) {
    const auto row =
        std::ranges::find_if(report.rows, [id](const Row& each) { return each.member.id == id; });
    if (!has_majority || row == report.rows.end() || !row->node) continue;
    row->role = "leader";
    break;
  }
  return report;
}

const char* state_of(const Row& row) {
  if (!row.node) return row.member.dead ? "dead" : "unreachable";
  if (row.node->draining) return row.node->used_bytes == 0 ? "drained" : "draining";
  return describe(row.member);
}

void print_json(const PoolReport& report) {
  std::vector<std::string> members;
  members.reserve(report.rows.size());
  for (const Row& row : report.rows) {
    members.push_back(JsonObject{}
                          .text("url", to_string(row.member.url))
                          .text("id", format_text("%016lx", static_cast<std::uint64_t>(row.member.id)))
                          .text("host", row.member.host)
                          .text("state", state_of(row))
                          .text("role", row.role)
                          .count("capacity_bytes", row.member.capacity_bytes)
                          .json("used_bytes", row.node ? std::to_string(row.node->used_bytes) : "null")
                          .json("clients", row.node ? std::to_string(row.node->clients) : "null")
                          .finish());
  }
  JsonObject pool;
  pool.text("version", FARHEAP_VERSION)
      .text("pool_id", format_text("%016lx", report.pool.pool_id))
      .count("membership_version", report.pool.version)
      .flag("majority", report.has_majority)
      .json("members", json_array(members));
  std::printf("%s\n", pool.finish().c_str());
}

void print_table(const PoolReport& report) {
  int width = 3;
  for (const Row& row : report.rows)
    width = std::max(width, static_cast<int>(to_string(row.member.url).size()));
  std::printf("pool %016lx, membership version %u\n", report.pool.pool_id, report.pool.version);
  std::printf("%-*s  %-11s  %-8s  %6s  %8s  %7s  %s\n", width, "URL", "STATE", "ROLE", "USED", "CAPACITY",
              "CLIENTS", "HOST");
  for (const Row& row : report.rows) {
    std::printf("%-*s  %-11s  %-8s  %6s  %8s  %7s  %s\n", width, printable(to_string(row.member.url)).c_str(),
                state_of(row), row.role, row.node ? format_size(row.node->used_bytes).c_str() : "-",
                format_size(row.member.capacity_bytes).c_str(),
                row.node ? std::to_string(row.node->clients).c_str() : "-",
                printable(row.member.host).c_str());
  }
  if (!report.has_majority) {
    std::printf(
        "no majority: fewer than %zu of the %zu acceptors answer, so the list may be out of date and "
        "changes are refused; paging goes on\n",
        majority_of(report.pool.acceptors.size()), report.pool.acceptors.size());
  }
}

Result<int> status(const Arguments& arguments) {
  Result<PoolAdmin> admin = connect_to_pool(arguments, std::nullopt);
  if (!admin.ok()) return admin.status();
  const PoolReport report = survey_pool(*admin);
  if (arguments.has("json")) {
    print_json(report);
  } else {
    print_table(report);
  }
  return 0;
}

}  // namespace

Command pool_status_command() {
  return {
      .name = "status",
      .summary = "List a pool's members, with their state and load",
      .description =
          "Reads the pool's log from its acceptors, says so if there is no majority of them, and asks each "
          "member for its figures. It needs no admin key.",
      .options = {pool_remote_option(), pool_key_option(), {"json", "", "Print one JSON object"}},
      .examples = {"farheap pool status --remote tcp://mem1"},
      .run = status,
  };
}

}  // namespace farheap::cli
