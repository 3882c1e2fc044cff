// The examples, built as a user builds them: by pkg-config, against an installed tree that has been moved.
#include <criterion/criterion.h>

#include "tests/support/product.h"

namespace farheap::testing {
namespace {

std::string output_of(const Arguments& command, const ProcessOptions& options = {}) {
  const Outcome outcome = run(command, options);
  cr_assert(outcome.status == 0, "%s: %s", command[0].c_str(), outcome.describe().c_str());
  return outcome.out;
}

// The rest of the line that starts with `name`.
std::string field(const std::string& output, const std::string& name) {
  const std::size_t line = ("\n" + output).find("\n" + name + " ");
  cr_assert(line != std::string::npos, "no %s in: %s", name.c_str(), output.c_str());
  const std::size_t begin = line + name.size() + 1;
  return output.substr(begin, output.find('\n', begin) - begin);
}

class Installation {
 public:
  Installation() {
    shell(R"sh(meson install -C "$0" --no-rebuild --quiet --tags runtime,devel,doc --destdir "$PWD/staged"
               mv "$(dirname "$(find staged -type d -name bin)")" moved)sh",
          build_path(""));
  }

  std::string shell(const std::string& script, const std::string& argument = "sh") const {
    return output_of({"sh", "-ec", script, argument},
                     {.environment = {{"PKG_CONFIG_PATH", directory_ / "moved/lib/pkgconfig"}},
                      .directory = directory_.path()});
  }

  void build(const std::string& example) const {
    shell(R"sh(cc -O2 -Wall -Wextra -Werror -o "$0" "moved/share/doc/farheap/examples/$0.c" \
                 $(pkg-config --cflags --libs farheap))sh",
          example);
  }

  const std::string& path() const { return directory_.path(); }

 private:
  TemporaryDirectory directory_;
};

void check_direct_examples(const std::string& directory, const std::string& transport, int rounds) {
  const NodeProcess node{{.listen = transport}};
  const std::string steps = std::to_string(rounds);
  cr_assert(field(output_of({directory + "/pingpong", node.url(), steps}), "ball") ==
            std::to_string(2 * rounds));

  const std::string threaded = output_of({directory + "/jacobi_threads", "100", steps, "2"});
  cr_assert(threaded != output_of({directory + "/jacobi_threads", "100", std::to_string(rounds - 1), "2"}));
  cr_assert(output_of({directory + "/jacobi_processes", node.url(), "100", steps, "3"}) == threaded);
}

}  // namespace

TestSuite(installed, .timeout = 240);

Test(installed, ping_pong_and_solver_pass_over_shm_and_tcp) {
  const Installation installation;
  for (const char* example : {"pingpong", "jacobi_threads", "jacobi_processes"}) installation.build(example);
  for (const char* transport : {"shm", "tcp"}) check_direct_examples(installation.path(), transport, 500);
}

Test(installed, hinted_lookups_give_the_same_sum_with_far_fewer_faults) {
  const Installation installation;
  installation.build("lookups");
  const auto lookups = [&](const char* mode) {
    return Arguments{installation.path() + "/lookups", "64", "20000", mode};
  };
  const std::string unpaged = output_of(lookups("hinted"));
  for (const char* transport : {"shm", "tcp"}) {
    const NodeProcess node{{.listen = transport}};
    const Arguments paged{
        installation.path() + "/moved/bin/farheap", "run", "--local", "16M", "--remote", node.url(), "--"};
    const std::string plain = output_of(concat(paged, lookups("plain")));
    const std::string hinted = output_of(concat(paged, lookups("hinted")));
    cr_assert(field(plain, "sum") == field(unpaged, "sum") && field(hinted, "sum") == field(unpaged, "sum"));
    cr_assert(std::stoi(field(plain, "major_faults")) > 4 * std::stoi(field(hinted, "major_faults")), "%s%s",
              plain.c_str(), hinted.c_str());
  }
}

Test(installed, library_exports_the_header_and_needs_only_libc) {
  const Installation installation;
  const std::string declared = installation.shell(
      R"sh(cc -std=c99 -pedantic -Werror -E -P moved/include/farheap.h |
           grep -oE 'farheap_[a-z_]+\(' | sed 's/($/@@FARHEAP_1/' | sort)sh");
  const std::string exported = installation.shell(
      R"sh(nm -D --defined-only moved/lib/libfarheap-api.so | awk '$2 != "A" { print $3 }' | sort)sh");
  cr_assert(contains(declared, "farheap_post@") && exported == declared, "%s", exported.c_str());
  const std::string needed = installation.shell(
      R"sh(readelf -d moved/lib/libfarheap-api.so | sed -n '/ld-linux\|libm\.so/d; s/.*(NEEDED).*\[//p')sh");
  cr_assert(needed == "libc.so.6]\n", "%s", needed.c_str());
}

// Compiling in the guest would take minutes, so these are the build tree's copies.
Test(rdma, examples_pass, .timeout = 240) {
  check_direct_examples(build_path("tools/examples"), "rdma", 20);

  const NodeProcess node{{.listen = "rdma"}};
  const Arguments lookups{build_path("tools/examples/lookups"), "12", "1000", "hinted"};
  const PagedOutcome paged =
      run_paged(lookups, {.environment = {{"FARHEAP_LOCAL", "8M"}, {"FARHEAP_REMOTE", node.url()}}});
  cr_assert(paged.status == 0 && paged.total("pages_evicted") > 0, "%s", paged.describe().c_str());
  cr_assert(field(paged.out, "sum") == field(output_of(lookups), "sum") &&
            field(paged.out, "pages_prefetched") != "0");
}

}  // namespace farheap::testing
