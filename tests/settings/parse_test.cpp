#include "core/settings/parse.h"

#include <criterion/criterion.h>

#include "core/settings/table.h"

namespace farheap {
namespace {

constexpr std::uint64_t kHostBytes = 1000 * kMiB;

Result<Settings> parse(std::vector<const char*> environment, HostMemory host_memory = kHostBytes) {
  environment.push_back(nullptr);
  return parse_settings(environment.data(), host_memory);
}

void expect_refusal(const char* variable, const char* part) {
  const Result<Settings> settings = parse({variable});
  cr_assert_not(settings.ok(), "%s was accepted", variable);
  const std::string& message = settings.status().message();
  cr_expect_neq(message.find(part), std::string::npos, "%s: %s", variable, message.c_str());
  cr_expect_eq(message.find('\n'), std::string::npos);
}

unsigned look_ups = 0;
std::uint64_t counted_look_up() { return ++look_ups * kHostBytes; }

}  // namespace

TestSuite(settings, .timeout = 30);

Test(settings, the_defaults_are_those_that_the_table_states) {
  const Result<Settings> settings = parse({"PATH=/bin", "FARHEAP_LOCAL=", "FARHEAP_REMOTE= "});
  cr_assert(settings.ok());
  cr_expect_eq(settings->local_bytes, kHostBytes);
  cr_expect_not(settings->has_local);
  cr_expect(settings->remote.empty() && settings->job_id.empty());
  const Result<Settings> stated =
      parse({"FARHEAP_TIMEOUT=60s", "FARHEAP_REDUNDANCY=1", "FARHEAP_STRICT=off", "FARHEAP_EVICTION=auto",
             "FARHEAP_JOB_LOCAL=none", "FARHEAP_LOCAL=none", "FARHEAP_ENCRYPT=auto"});
  cr_expect(settings->timeout == stated->timeout && settings->redundancy == stated->redundancy &&
            settings->strict == stated->strict && settings->eviction == stated->eviction &&
            settings->job_local_bytes == stated->job_local_bytes &&
            settings->local_bytes == stated->local_bytes && !stated->has_local &&
            settings->encrypt == stated->encrypt);
}

Test(settings, each_variable_reaches_its_own_field) {
  const Result<Settings> settings =
      parse({"FARHEAP_LOCAL=64M", "FARHEAP_JOB_LOCAL=50%", "FARHEAP_REMOTE=tcp://a,tcp://b",
             "FARHEAP_REMOTE_MAX=1G", "FARHEAP_REDUNDANCY=2", "FARHEAP_SPILL=/spill", "FARHEAP_STRICT=Yes",
             "FARHEAP_TIMEOUT=500ms", "FARHEAP_KEY_FILE=/my key\r", "FARHEAP_ENCRYPT=1", "FARHEAP_ONLY=a, b,",
             "FARHEAP_EXCEPT=c", "FARHEAP_REPORT=/r=1", "FARHEAP_LOG='log' ", "FARHEAP_EVICTION=Protect",
             "FARHEAP_JOB=0123abcd"});
  cr_assert(settings.ok(), "%s", settings.status().message().c_str());
  cr_expect_eq(settings->local_bytes, 64 * kMiB);
  cr_expect_eq(settings->job_local_bytes, 500 * kMiB);
  cr_expect_eq(settings->remote.size(), 2);
  cr_expect_eq(settings->remote_max_bytes, kGiB);
  cr_expect_eq(settings->redundancy, 2);
  cr_expect(settings->spill_directory == "/spill");
  cr_expect(settings->strict && settings->has_local);
  cr_expect_eq(settings->encrypt, When::kOn);
  cr_expect_eq(parse({"FARHEAP_ENCRYPT=off"})->encrypt, When::kOff);
  cr_expect(settings->timeout == std::chrono::milliseconds{500});
  cr_expect(settings->key_file == "/my key");
  cr_expect((settings->only == std::vector<std::string>{"a", "b"}));
  cr_expect(settings->except == std::vector<std::string>{"c"});
  cr_expect(settings->report_file == "/r=1" && settings->log_file == "log");
  cr_expect_eq(settings->eviction, EvictionRoute::kWriteProtect);
  cr_expect(settings->job_id == "0123abcd");
}

Test(settings, a_bad_value_names_its_variable_and_the_fix) {
  expect_refusal("FARHEAP_LOCAL=lots", "FARHEAP_LOCAL: \"lots\" is not a size; write it like 512M");
  expect_refusal("FARHEAP_LOCAL=512", "a number without a unit counts bytes");
  expect_refusal("FARHEAP_LOCAL=0%", "the least is 4M");
  expect_refusal("FARHEAP_LOCAL=1\nG\nx", "is not a size");
  expect_refusal("FARHEAP_JOB_LOCAL=150%", "at most 100%");
  expect_refusal("FARHEAP_REMOTE_MAX=0", "the least is 4M");
  expect_refusal("FARHEAP_REMOTE=,", "names no node");
  expect_refusal("FARHEAP_REMOTE=tcp://a:0", "port 0");
  expect_refusal("FARHEAP_REDUNDANCY=4", "1, 2 or 3");
  expect_refusal("FARHEAP_REDUNDANCY=2", "name them in FARHEAP_REMOTE");
  expect_refusal("FARHEAP_STRICT=maybe", "write 1 or 0");
  expect_refusal("FARHEAP_ENCRYPT=maybe", "write auto, 1 or 0");
  expect_refusal("FARHEAP_TIMEOUT=0", "from 10ms to 24h");
  expect_refusal("FARHEAP_EVICTION=fast", "auto, move or protect");
  expect_refusal("FARHEAP_JOB=a/b", "unset it");
}

Test(settings, a_near_miss_gives_the_right_name) {
  for (const char* variable : {"FARHEAP_LOCL=1G", "FARHEAP_LCOAL=1G", "FARHEAP_LOCALS=1G", "farheap_local=1G",
                               "FAR_HEAP_LOCAL=1G", "FARHEAPLOCAL=1G", "FARHEAP_LOCAL_LIMIT=1G"}) {
    expect_refusal(variable, "did you mean FARHEAP_LOCAL?");
  }
  expect_refusal("FARHEAP_KEYFILE=k", "FARHEAP_KEY_FILE?");
  expect_refusal("FARHEAP_REDUNDENCE=2", "FARHEAP_REDUNDANCY?");
  expect_refusal("FARHEAP_REMOTES=tcp://a", "FARHEAP_REMOTE?");
  expect_refusal("FARHEAP_ENCRYPTION=1", "FARHEAP_ENCRYPT?");
}

Test(settings, other_names_are_ignored) {
  for (const char* variable :
       {"FARHEAP_PORT=tcp://10.0.0.1:7411", "FARHEAP_SERVICE_HOST=10.0.0.1", "FARHEAP_SERVICE_PORT=7411",
        "FARHEAP_PORT_7411_TCP_ADDR=10.0.0.1", "FARHEAP_A_PORT=1", "FARHEAP_LIB=/x", "FARHEAP_HOME=/x",
        "FARHEAP_ROOT=/x", "FARHEAP=/x", "FARHEAP_=1", "FARHEAP_LOCAL", "", "=", "FOO=1"}) {
    cr_expect(parse({variable}).ok(), "%s", variable);
  }
}

Test(settings, the_first_of_two_entries_counts_as_it_does_for_getenv) {
  cr_expect_eq(parse({"FARHEAP_LOCAL=8M", "FARHEAP_LOCAL=junk"})->local_bytes, 8 * kMiB);
}

Test(settings, the_hosts_memory_is_looked_up_only_when_needed) {
  cr_assert(parse({"FARHEAP_LOCAL=8M"}, counted_look_up).ok());
  cr_expect_eq(look_ups, 0);
  cr_expect_eq(parse({}, counted_look_up)->local_bytes, kHostBytes);
}

Test(settings, only_and_except_choose_programs_by_file_name) {
  const Result<Settings> settings = parse({"FARHEAP_ONLY=python3,/opt/bin/java,cc", "FARHEAP_EXCEPT=cc"});
  for (const char* program : {"python3", "/usr/bin/python3.11", "./java"}) {
    cr_expect(pages_program(*settings, program), "%s", program);
  }
  for (const char* program : {"python", "python3-config", "python31", "javac", "cc", "/python3/sh", ""}) {
    cr_expect_not(pages_program(*settings, program), "%s", program);
  }
  cr_expect(pages_program(*parse({"FARHEAP_EXCEPT=cc"}), "cc1"));
}

Test(settings, a_flag_is_its_variable_in_lower_case) {
  cr_expect(find_setting("FARHEAP_JOB_LOCAL")->flag() == "job-local");
}

}  // namespace farheap
