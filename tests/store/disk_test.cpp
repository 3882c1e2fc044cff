// The file, the channel and the choice of directory, on real file systems.
#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "tests/sim/model.h"
#include "tests/support/files.h"
#include "transport/channels/disk/disk_channel.h"
#include "transport/channels/disk/spill_directory.h"
#include "transport/security/gcm_cipher.h"

namespace farheap::sim {
namespace {

constexpr std::size_t kPages = 64;
constexpr std::uint32_t kBytes = kPages * kPageBytes;

struct Disk {
  Disk(bool sealed, bool direct)
      : file(std::move(*DiskFile::create({directory.path(), sealed ? cipher.get() : nullptr, direct}))) {}

  // Posts all at once, and checks that they complete well and in order.
  void run(std::span<Instruction> batch) const {
    for (std::size_t index = 0; index < batch.size(); ++index) batch[index].tag = index;
    cr_assert_eq(channel->post(batch), batch.size());
    for (std::size_t done = 0; done < batch.size();) {
      if (channel->arm()) wait_for(channel->descriptor(), POLLIN, kNever);
      Completion completion;
      if (channel->poll({&completion, 1}) == 0) continue;
      cr_assert(completion.tag == done++ && completion.error == Error::kNone);
    }
  }

  void move(Opcode opcode, Mark mark = Mark::kBarrier) {
    const Segment segment{pages.data(), kBytes};
    Instruction instruction{.opcode = opcode, .mark = mark, .area = area, .segments = {&segment, 1}};
    run({&instruction, 1});
  }

  void write() {
    for (std::size_t index = 0; index < kPages; ++index) fill_page(&pages[index * kPageBytes], index + 1);
    move(Opcode::kWrite);
    std::ranges::fill(pages, std::byte{0});
  }

  bool holds(std::size_t index) const { return page_holds(&pages[index * kPageBytes], index + 1); }
  Mapping map() const { return Mapping::of_file(file->descriptor(), area.address, kBytes, true); }

  testing::TemporaryDirectory directory;
  std::unique_ptr<GcmCipher> cipher = std::move(*GcmCipher::create());
  std::unique_ptr<DiskFile> file;
  std::unique_ptr<Channel> channel = std::move(*make_disk_channel(*file));
  RemoteArea area = *file->grant(kBytes);
  std::vector<std::byte> pages = std::vector<std::byte>(kBytes);
};

bool is_on_disk(const std::string& directory) { return first_directory_on_disk({&directory, 1}).ok(); }

}  // namespace

TestSuite(disk, .timeout = 120);

Test(disk, pages_come_back_in_either_lane_and_are_sealed_in_the_file_if_asked) {
  for (const bool sealed : {false, true}) {
    for (const Mark mark : {Mark::kUrgent, Mark::kBarrier}) {
      Disk disk(sealed, true);
      disk.write();
      disk.move(Opcode::kRead, mark);
      for (std::size_t index = 0; index < kPages; ++index) cr_assert(disk.holds(index));
      cr_assert_eq(page_holds(disk.map().data(), 1), !sealed);
    }
  }
}

Test(disk, a_sealed_page_that_was_changed_or_moved_does_not_come_back) {
  Disk disk(true, false);
  disk.write();
  const Mapping raw = disk.map();
  raw.data()[5] ^= std::byte{1};
  std::copy_n(raw.data() + 2 * kPageBytes, kPageBytes, raw.data() + kPageBytes);
  disk.move(Opcode::kRead);
  cr_assert(!disk.holds(0) && !disk.holds(1) && disk.holds(2));
  cr_assert_not(page_holds(&disk.pages[kPageBytes], 3));
}

Test(disk, nothing_stays_in_the_page_cache_with_direct_io_or_without) {
  for (const bool direct : {true, false}) {
    Disk disk(true, direct);
    if (!is_on_disk(disk.directory.path())) cr_skip_test("RAM backs the temporary directory");
    disk.write();
    disk.move(Opcode::kRead);
    cr_assert(disk.holds(kPages - 1));
    std::array<unsigned char, kPages> cached{};
    cr_assert_eq(::mincore(disk.map().data(), kBytes, cached.data()), 0);
    cr_assert_eq(std::ranges::count(cached, 0), kPages);
  }
}

Test(disk, each_instruction_sees_the_writes_before_it) {
  Disk disk(true, true);
  std::array<Segment, 32> segments;
  std::array<Instruction, 32> batch;
  for (std::size_t index = 0; index < batch.size(); ++index) {
    segments[index] = {&disk.pages[index * kPageBytes], kPageBytes};
    fill_page(segments[index].data, index + 1);
    batch[index] = {.opcode = index % 2 == 0 ? Opcode::kWrite : Opcode::kRead,
                    .area = disk.area,
                    .segments = {&segments[index], 1}};
  }
  disk.run(batch);
  for (std::size_t index = 1; index < batch.size(); index += 2)
    cr_assert(page_holds(segments[index].data, index));
}

Test(disk, a_limit_on_file_size_is_a_lack_of_room_until_an_area_is_released) {
  const Disk disk(true, true);
  const rlimit limit{.rlim_cur = 2 * kMiB, .rlim_max = 2 * kMiB};
  cr_assert_eq(::setrlimit(RLIMIT_FSIZE, &limit), 0);
  const RemoteArea first = *disk.file->grant(kMiB);
  cr_assert_eq(disk.file->grant(kMiB).status().error(), Error::kNoRoom);
  disk.file->release(first);
  cr_assert(disk.file->grant(kMiB).ok());
}

Test(disk, more_than_it_has_is_a_lack_of_room_and_takes_nothing) {
  const Disk disk(false, true);
  cr_assert_eq(disk.file->grant(kGiB * kGiB).status().error(), Error::kNoRoom);
  struct stat status{};
  cr_assert(::fstat(disk.file->descriptor(), &status) == 0 && status.st_size == kBytes);
}

TestSuite(spill_directory, .timeout = 60);

Test(spill_directory, is_the_one_that_was_named_or_a_failure) {
  const testing::TemporaryDirectory directory;
  cr_assert(*choose_spill_directory({.spill_directory = directory.path()}) == directory.path());
  testing::write_file(directory / "file", "", 0700);
  cr_assert_not(choose_spill_directory({.spill_directory = directory / "file"}).ok());
  cr_assert_not(choose_spill_directory({.spill_directory = directory / "missing"}).ok());
}

Test(spill_directory, is_otherwise_the_temporary_one_unless_ram_backs_it) {
  const testing::TemporaryDirectory directory;
  if (!is_on_disk(directory.path()) || !is_on_disk("/var/tmp")) cr_skip_test("this host lacks a disk");
  ::setenv("TMPDIR", directory.path().c_str(), 1);
  cr_assert(*choose_spill_directory({}) == directory.path());
  for (const std::string& unfit : {std::string("/dev/shm"), directory / "missing"}) {
    ::setenv("TMPDIR", unfit.c_str(), 1);
    cr_assert(*choose_spill_directory({}) == "/var/tmp");
  }
}

}  // namespace farheap::sim
