// Key files as people save and pass them.
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/transport/every_transport.h"

namespace farheap::testing {
namespace {

const std::string kLine = "farheap-key-v1:000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1eff";

std::string logged;

Result<Key> read_saved(const std::string& text, mode_t mode = 0600) {
  const TemporaryDirectory directory;
  write_file(directory / "key", text);
  checked(::chmod((directory / "key").c_str(), mode), "chmod");
  logged.clear();
  set_log_sink({.write = [](std::string_view line) { logged += line; }});
  return Key::read_file(directory / "key");
}

void assert_is_the_key(Result<Key> key) { cr_assert(must(std::move(key)).text() == kLine + '\n'); }

}  // namespace

TestSuite(key, .timeout = 120);

Test(key, invisible_bytes_around_it_change_nothing) {
  std::string utf16 = "\xff\xfe";
  for (const char each : kLine + "\r\n") utf16 += {each, '\0'};
  for (const std::string& text :
       {kLine, kLine + "\n", kLine + "\r\n", "\xef\xbb\xbf" + kLine, "\n \r\n\t " + kLine + "  \n\n",
        "\xef\xbb\xbf\r\n" + kLine + "\xc2\xa0", kLine + "\nfor mem1\n", utf16}) {
    assert_is_the_key(read_saved(text));
    assert_is_the_key(Key::parse(text, "text"));
  }
}

Test(key, anything_else_is_refused_by_the_name_of_its_source) {
  for (const std::string& text :
       {std::string{}, std::string{"\n\n"}, kLine + "0", kLine.substr(0, kLine.size() - 1), "x" + kLine}) {
    ASSERT_FAILS(read_saved(text).status(), Error::kInvalid, "/key: not a farheap key");
    ASSERT_FAILS(Key::parse(text, "the source").status(), Error::kInvalid, "the source: not a farheap key");
  }
  ASSERT_FAILS(Key::read_file("/dev/zero").status(), Error::kInvalid, "not a farheap key");
}

Test(key, a_file_that_others_can_write_is_refused_and_one_that_they_can_read_is_warned_of) {
  for (const mode_t mode : {0620, 0602, 0666})
    ASSERT_FAILS(read_saved(kLine, mode).status(), Error::kDenied, "chmod 600");
  for (const mode_t mode : {0640, 0604, 0600, 0400}) {
    assert_is_the_key(read_saved(kLine, mode));
    cr_assert_eq(contains(logged, "other users can read"), (mode & 0044) != 0);
  }
}

Test(key, a_pipe_may_stay_open_and_gives_its_key_once) {
  std::array<int, 2> ends{};
  checked(::pipe(ends.data()), "pipe");
  const std::string text = "\n" + kLine + "\n";
  cr_assert_eq(::write(ends[1], text.data(), text.size()), std::ssize(text));
  const std::string path = "/dev/fd/" + std::to_string(ends[0]);
  assert_is_the_key(Key::read_file(path));
  ::close(ends[1]);
  ASSERT_FAILS(Key::read_file(path).status(), Error::kInvalid, "not a farheap key");
}

Test(key, a_fifo_is_waited_for_but_not_for_ever) {
  const TemporaryDirectory directory;
  const std::string path = directory / "fifo";
  checked(::mkfifo(path.c_str(), 0600), "mkfifo");
  ASSERT_FAILS(Key::read_file_until(path, monotonic_now()).status(), Error::kTimedOut, "no key came");
  const std::jthread writer{[&] {
    const Descriptor fifo{::open(path.c_str(), O_WRONLY)};  // Returns once the reader has opened it.
    checked(static_cast<int>(::write(fifo.get(), kLine.data(), kLine.size())), "write");
  }};
  assert_is_the_key(Key::read_file(path));
}

}  // namespace farheap::testing
