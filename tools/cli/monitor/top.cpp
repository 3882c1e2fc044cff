// farheap top: processes and nodes, live.
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <map>
#include <mutex>
#include <thread>

#include "tools/cli/commands.h"
#include "tools/cli/monitor/processes.h"
#include "tools/cli/monitor/top_screen.h"
#include "tools/cli/run/launch.h"
#include "transport/os/clock.h"

#define NCURSES_NOMACROS  // They would take over names such as move and erase.
#include <curses.h>

namespace farheap::cli {
namespace {

constexpr Duration kDefaultInterval = std::chrono::seconds{1};

// Asks the nodes on a thread of its own, so that a silent one freezes neither the screen nor the keys.
class NodeWatch {
 public:
  NodeWatch(std::vector<NodeUrl> urls, SessionOptions options) {
    shared_->urls = std::move(urls);
    shared_->options = std::move(options);
  }

  void ask_again() {
    const std::lock_guard lock{shared_->mutex};
    if (shared_->urls.empty() || std::exchange(shared_->asking, true)) return;
    std::thread{[shared = shared_] {
      std::vector<NodeAnswer> answers = ask_nodes(shared->urls, shared->options);
      const std::lock_guard answered{shared->mutex};
      shared->answers = std::move(answers);
      shared->asking = false;
    }}.detach();
  }

  std::vector<NodeAnswer> answers() const {
    const std::lock_guard lock{shared_->mutex};
    return shared_->answers;
  }

 private:
  struct Shared {
    std::vector<NodeUrl> urls;
    SessionOptions options;
    std::mutex mutex;  // Guards what follows.
    std::vector<NodeAnswer> answers;
    bool asking;
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

std::vector<ProcessRow> sample(const std::vector<ProcessRow>& earlier) {
  std::map<std::uint64_t, Snapshot> before;
  for (const ProcessRow& row : earlier) before[row.snapshot.pid] = row.snapshot;
  std::vector<ProcessRow> rows;
  for (const Snapshot& now : snapshot_all()) rows.push_back({now, rates_between(before[now.pid], now)});
  return rows;
}

void set_up_terminal() {
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
  if (start_color() != OK || use_default_colors() != OK) return;
  init_pair(static_cast<short>(Ink::kLocal), COLOR_GREEN, -1);
  init_pair(static_cast<short>(Ink::kRemote), COLOR_CYAN, -1);
  init_pair(static_cast<short>(Ink::kUnmanaged), COLOR_YELLOW, -1);
  init_pair(static_cast<short>(Ink::kTrouble), COLOR_RED, -1);
}

void draw(const std::vector<Line>& lines) {
  erase();
  for (int row = 0; row < std::min(LINES, static_cast<int>(lines.size())); ++row) {
    move(row, 0);
    clrtoeol();  // On a very narrow screen, the line above ran on into this one.
    for (const Piece& piece : lines[row]) {
      const attr_t style = piece.ink == Ink::kHeading   ? A_REVERSE
                           : piece.ink == Ink::kTrouble ? A_BOLD
                                                        : A_NORMAL;
      attr_set(style, static_cast<short>(piece.ink), nullptr);
      addstr(piece.text.c_str());
    }
  }
  attr_set(A_NORMAL, 0, nullptr);
  refresh();
}

void obey(int key, TopView& view) {
  const std::size_t step = key == KEY_NPAGE || key == KEY_PPAGE ? view.rows / 2 : 1;
  if (key == KEY_DOWN || key == KEY_NPAGE) view.first_process += step;
  if (key == KEY_UP || key == KEY_PPAGE) view.first_process -= std::min(view.first_process, step);
  if (key == 's') {
    view.order = static_cast<Order>((static_cast<int>(view.order) + 1) % static_cast<int>(Order::kCount));
  }
}

bool terminal_is_gone() {
  pollfd input{.fd = STDIN_FILENO};
  return poll(&input, 1, 0) > 0;
}

void show_until_quit(NodeWatch& nodes, Duration interval) {
  constexpr Duration kRedrawInterval = std::chrono::milliseconds{250};  // Brings in the nodes' answers.
  TopView view;
  std::vector<ProcessRow> processes;
  Instant due = monotonic_now();
  for (int key = ERR; key != 'q' && key != 'Q' && !terminal_is_gone(); key = getch()) {
    if (monotonic_now() >= due) {
      due = deadline_in(interval);
      nodes.ask_again();
      processes = sample(processes);
    }
    obey(key, view);
    view.columns = COLS;
    view.rows = LINES;
    draw(lay_out(processes, nodes.answers(), view));
    const Duration wait = std::clamp(due - monotonic_now(), Duration::zero(), kRedrawInterval);
    timeout(static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count()));
  }
}

Result<int> run(const Arguments& arguments) {
  const Result<Duration> interval = interval_from(arguments, kDefaultInterval);
  if (!interval.ok()) return interval.status();
  const Result<Settings> settings = settings_from(arguments);
  if (!settings.ok()) return settings.status();
  const Result<SessionOptions> options = observer_options(*settings);
  if (!options.ok()) return options.status();
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) {
    return Status{Error::kInvalid,
                  "top needs a terminal; for a file or a pipe, use `farheap stat --every 1s`"};
  }

  std::setlocale(LC_CTYPE, "");
  SCREEN* const screen = newterm(nullptr, stdout, stdin);
  if (screen == nullptr) {
    return Status{Error::kSystem, "this kind of terminal is unknown here; try again with TERM=xterm"};
  }
  set_up_terminal();
  NodeWatch nodes{settings->remote, *options};
  show_until_quit(nodes, *interval);
  endwin();
  delscreen(screen);
  return 0;
}

}  // namespace

Command top_command() {
  Command command{
      .name = "top",
      .summary = "Watch processes and nodes, live",
      .description =
          "Shows each process of this user that has a pager; root sees everyone's. A bar divides its memory "
          "into local (#), remote (=) and unmanaged (.). Beside it are its faults each second, their 99th "
          "percentile of latency, the share of prefetched pages that it used, and the share of time that it "
          "stalled. A wider terminal gets more columns, those of the compressed tier among them.\n"
          "Below are their jobs, each with its cgroup's usage against the cap. Then come the nodes that "
          "those processes use, with their state and what this host keeps on each "
          "(HERE). Nodes named by --remote are also asked for their capacity and clients.\n"
          "Keys: q quits, s changes the order, and the arrows scroll.",
      .options = node_options(),
      .examples = {"farheap top", "farheap top --remote tcp://mem1,tcp://mem2 --key-file key"},
      .run = run,
  };
  command.options.push_back(
      {.name = "every", .value_name = "DURATION", .help = "Time between samples (default: 1s)"});
  return command;
}

}  // namespace farheap::cli
