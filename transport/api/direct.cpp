// The direct instructions of <farheap.h>: checks what C lets a caller pass, and hands the rest to a Queue.
#include <cerrno>
#include <cstdlib>

#include "core/settings/parse.h"
#include "core/settings/table.h"
#include "core/settings/text.h"
#include "transport/api/errors.h"
#include "transport/api/queue.h"

namespace farheap::api {
namespace {

Queue* queue_of(farheap_queue* handle) { return reinterpret_cast<Queue*>(handle); }

// Calls `use(queue)`, unless an argument is missing or the queue is another process's.
template <typename Use>
int with_queue(farheap_queue* handle, bool has_arguments, const char* function, Use use) {
  if (handle == nullptr || !has_arguments) {
    return fail(FARHEAP_INVALID, "%s was given a null pointer, or no room for its result", function);
  }
  if (queue_of(handle)->is_inherited()) {
    return fail(FARHEAP_INHERITED, "this queue was opened before a fork, and is the parent's; open another");
  }
  return use(*queue_of(handle));
}

// Reads one variable as the preloaded library does. Unset or empty, it leaves the default.
Status read_setting(const char* variable, Settings& settings) {
  const char* const text = std::getenv(variable);
  if (text == nullptr || trim(text).empty()) return {};
  const Status status = find_setting(variable)->apply(text, std::uint64_t{0}, settings);
  return status.ok() ? status : Status{status.error(), variable + (": " + status.message())};
}

// What the caller chose, and the environment for the rest.
Result<Settings> choose_settings(const char* url, const farheap_queue_options& options) {
  Settings settings;
  if (url != nullptr) {
    const Result<NodeUrl> parsed = parse_node_url(url);
    if (!parsed.ok()) return parsed.status();
    settings.remote = {*parsed};
  } else if (Status status = read_setting("FARHEAP_REMOTE", settings); !status.ok()) {
    return status;
  }
  if (settings.remote.empty())
    return Status{Error::kInvalid, "no node was named: pass a URL, or set FARHEAP_REMOTE"};

  if (options.key_file != nullptr) {
    settings.key_file = options.key_file;
  } else if (Status status = read_setting("FARHEAP_KEY_FILE", settings); !status.ok()) {
    return status;
  }
  if (const char* const piped_key = std::getenv(kPipedKeyVariable)) settings.piped_key = piped_key;

  if (options.timeout_ms < 0) return Status{Error::kInvalid, "a queue's timeout_ms must be positive, or 0"};
  if (options.timeout_ms > 0) {
    settings.timeout = std::chrono::milliseconds{options.timeout_ms};
  } else if (Status status = read_setting("FARHEAP_TIMEOUT", settings); !status.ok()) {
    return status;
  }
  return settings;
}

Result<std::unique_ptr<Queue>> open_queue(const char* url, const farheap_queue_options& options) {
  const Result<Settings> settings = choose_settings(url, options);
  if (!settings.ok()) return settings.status();
  const Result<std::optional<Key>> key = Key::of(*settings);
  if (!key.ok()) return key.status();
  SessionOptions session_options{.key = *key, .name = program_invocation_short_name};
  return Queue::open(settings->remote.front(), std::move(session_options), settings->timeout);
}

void write_to_stderr(std::string_view line) {
  std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
}

// Only a failed CHECK, which is a bug of ours, prints anything.
[[gnu::constructor]] void send_fatal_messages_to_stderr() {
  set_log_sink({.write = write_to_stderr, .end_process = std::abort});
}

}  // namespace
}  // namespace farheap::api

using namespace farheap;
using namespace farheap::api;

int farheap_queue_open(const char* url, const farheap_queue_options* options, farheap_queue** queue) {
  if (queue == nullptr) return fail(FARHEAP_INVALID, "farheap_queue_open has nowhere to store the queue");
  *queue = nullptr;
  Result<std::unique_ptr<Queue>> opened =
      open_queue(url, options != nullptr ? *options : farheap_queue_options{});
  if (!opened.ok()) return fail(opened.status());
  *queue = reinterpret_cast<farheap_queue*>((*opened).release());
  return FARHEAP_OK;
}

void farheap_queue_close(farheap_queue* queue) { delete queue_of(queue); }

int farheap_queue_inspect(farheap_queue* queue, farheap_queue_info* info) {
  return with_queue(queue, info != nullptr, __func__, [&](Queue& own) {
    *info = own.inspect();
    return int{FARHEAP_OK};
  });
}

int farheap_queue_descriptor(farheap_queue* queue) {
  return with_queue(queue, true, __func__, [](Queue& own) { return own.descriptor(); });
}

int farheap_register(farheap_queue* queue, void* buffer, size_t bytes) {
  return with_queue(queue, buffer != nullptr, __func__, [&](Queue& own) {
    return own.register_buffer({static_cast<std::byte*>(buffer), bytes});
  });
}

int farheap_unregister(farheap_queue* queue, void* buffer) {
  return with_queue(queue, buffer != nullptr, __func__,
                    [&](Queue& own) { return own.unregister_buffer(buffer); });
}

int farheap_region_open(farheap_queue* queue, const char* name, uint64_t bytes, unsigned flags,
                        farheap_region* region) {
  return with_queue(queue, name != nullptr && region != nullptr, __func__,
                    [&](Queue& own) { return own.open_region(name, bytes, flags, *region); });
}

int farheap_region_close(farheap_queue* queue, uint64_t id) {
  return with_queue(queue, true, __func__, [&](Queue& own) { return own.close_region(id); });
}

int farheap_region_remove(farheap_queue* queue, const char* name) {
  return with_queue(queue, name != nullptr, __func__, [&](Queue& own) { return own.remove_region(name); });
}

int farheap_post(farheap_queue* queue, const farheap_instruction* batch, size_t count) {
  return with_queue(queue, batch != nullptr || count == 0, __func__,
                    [&](Queue& own) { return own.post({batch, count}); });
}

int farheap_poll(farheap_queue* queue, farheap_completion* completions, size_t capacity) {
  return with_queue(queue, completions != nullptr && capacity > 0, __func__,
                    [&](Queue& own) { return own.poll({completions, capacity}); });
}

int farheap_wait(farheap_queue* queue, farheap_completion* completions, size_t capacity, int timeout_ms) {
  const Duration patience = timeout_ms < 0 ? Duration::max() : std::chrono::milliseconds{timeout_ms};
  return with_queue(queue, completions != nullptr && capacity > 0, __func__,
                    [&](Queue& own) { return own.wait({completions, capacity}, patience); });
}

int farheap_execute(farheap_queue* queue, const farheap_instruction* batch, size_t count, uint64_t* values) {
  return with_queue(queue, batch != nullptr || count == 0, __func__,
                    [&](Queue& own) { return own.execute({batch, count}, values); });
}
