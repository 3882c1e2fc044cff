#include "preload/attach/environment.h"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "core/settings/parse.h"

namespace farheap::environment {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD";
constexpr std::string_view kTunables = "GLIBC_TUNABLES";
// Its value is the names of the variables that were added, each between spaces, and then the LD_PRELOAD entry
// that was given, if there was one.
constexpr std::string_view kAdded = "_FARHEAP_ADDED";

bool is_named(std::string_view entry, std::string_view name) {
  return entry.starts_with(name) && entry.substr(name.size()).starts_with('=');
}

std::span<char* const> all_of(Strings variables) {
  std::size_t count = 0;
  while (variables != nullptr && variables[count] != nullptr) ++count;
  return {variables, count};
}

std::size_t index_of(Strings variables, std::string_view name) {
  const std::span<char* const> all = all_of(variables);
  return std::ranges::find_if(all, [&](const char* entry) { return is_named(entry, name); }) - all.begin();
}

std::string_view value_of(Strings variables, std::string_view name) {
  const char* const value = find(variables, name);
  return value != nullptr ? value : "";
}

bool lacks_library(const Configuration& configuration, Strings given) {
  const std::string_view library = configuration.library_path;
  // The loader would split such a path.
  return !library.empty() && library.find_first_of(" :") == std::string_view::npos &&
         value_of(given, kPreload).find(library.substr(library.rfind('/') + 1)) == std::string_view::npos;
}

bool lacks_tunable(Strings given) {
  return find(given, "LD_AUDIT") != nullptr &&
         value_of(given, kTunables).find(kTunableForAudit) == std::string_view::npos;
}

}  // namespace

const char* find(Strings variables, std::string_view name) {
  const char* const entry = variables != nullptr ? variables[index_of(variables, name)] : nullptr;
  return entry != nullptr ? entry + name.size() + 1 : nullptr;
}

void set(std::string_view name, std::string_view value) {
  const std::size_t index = index_of(environ, name);
  if (environ[index] == nullptr) {
    char** longer = new char* [index + 2] {};
    std::copy_n(environ, index, longer);
    environ = longer;
  }
  environ[index] = (new std::string{std::string{name} + "=" + std::string{value}})->data();
}

void hide_what_was_added() {
  const std::size_t count = all_of(environ).size();
  std::size_t kept = index_of(environ, kAdded);
  if (kept == count) return;
  char* const given_preload = environ[kept] + kAdded.size() + 1;
  // A program that we are not loaded into may have passed these on, in any order and among more of its own.
  kept = std::remove_if(
             environ, environ + count,
             [](std::string_view entry) { return is_named(entry, kAdded) || is_named(entry, kPreload); }) -
         environ;
  const std::string_view names = given_preload;
  kept = std::remove_if(environ, environ + kept,
                        [&](std::string_view entry) {
                          const std::size_t at =
                              names.find(" " + std::string{entry.substr(0, entry.find('='))} + " ");
                          return at < names.find('=');
                        }) -
         environ;
  if (const std::size_t at = names.find("LD_PRELOAD="); at != std::string_view::npos)
    environ[kept++] = given_preload + at;
  std::fill(environ + kept, environ + count, nullptr);
}

std::size_t words_to_complete(const Configuration& configuration, Strings given) {
  if (!lacks_library(configuration, given) && !lacks_tunable(given)) return 0;
  std::size_t text_bytes = 2 * (value_of(given, kPreload).size() + kAdded.size() + kPreload.size()) +
                           configuration.library_path.size() + kTunables.size() + kTunableForAudit.size() +
                           value_of(given, kTunables).size() + 24;
  for (const std::string_view variable :
       std::span{configuration.variables}.first(configuration.own_variables))
    text_bytes += variable.find('=') + 1;
  return all_of(given).size() + configuration.own_variables + 5 + text_bytes / sizeof(char*);
}

Strings complete(const Configuration& configuration, Strings given, std::span<char*> room) {
  const char* const preload = find(given, kPreload);
  const bool adds_library = lacks_library(configuration, given);
  const bool adds_tunable = lacks_tunable(given);
  char** entry = std::ranges::copy_if(all_of(given), room.data(), [&](const char* variable) {
                   return !(adds_library && is_named(variable, kPreload)) &&
                          !(adds_tunable && is_named(variable, kTunables));
                 }).out;
  char* text = reinterpret_cast<char*>(entry + configuration.own_variables + 4);
  const auto append = [&text](std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts) text = std::ranges::copy(part, text).out;
  };
  if (adds_tunable) {
    const std::string_view others = value_of(given, kTunables);
    *entry++ = text;
    append({kTunables, "=", kTunableForAudit, others.empty() ? "" : ":", others});
    *text++ = '\0';
  }
  *entry = nullptr;
  if (!adds_library) return room.data();
  *entry++ = text;
  append({kAdded, "= "});
  for (const char* variable : std::span{configuration.variables}.first(configuration.own_variables)) {
    const std::string_view name = std::string_view{variable}.substr(0, std::string_view{variable}.find('='));
    if (find(given, name) != nullptr) continue;
    *entry++ = const_cast<char*>(variable);
    append({name, " "});
  }
  if (preload != nullptr) append({kPreload, "=", preload});
  *text++ = '\0';
  *entry++ = text;
  append({kPreload, "=", configuration.library_path});
  if (preload != nullptr) append({":", preload});
  *text = '\0';
  *entry = nullptr;
  return room.data();
}

}  // namespace farheap::environment
