#include "tools/cli/run/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <cstdlib>
#include <cstring>

#include "core/settings/text.h"
#include "core/stats/plain_text.h"
#include "transport/os/descriptor.h"

namespace farheap::cli {
namespace {

constexpr int kMaxInterpreters = 4;  // As the kernel has it.
constexpr std::size_t kMaxFirstLineBytes = 256;
constexpr std::size_t kMaxNamesBytes = 64 * kKiB;

bool is_regular_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::string look_up(const std::string& program) {
  if (program.find('/') != std::string::npos) return program;
  const char* const directories = std::getenv("PATH");
  for (const std::string_view directory :
       split(directories != nullptr ? directories : "/bin:/usr/bin", ':')) {
    const std::string path = std::string(directory) + "/" + program;
    if (is_regular_file(path) && access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

std::string read_at(int file, std::uint64_t offset, std::size_t bytes) {
  std::string data(bytes, '\0');
  data.resize(std::max<ssize_t>(pread(file, data.data(), bytes, static_cast<off_t>(offset)), 0));
  return data;
}

// What lies past the end of the file reads as zeros.
template <typename Record>
Record record_at(int file, std::uint64_t offset) {
  Record record{};
  const std::string data = read_at(file, offset, sizeof record);
  std::memcpy(&record, data.data(), data.size());
  return record;
}

// The loader ignores LD_PRELOAD when exec raises privileges.
std::optional<std::string> privilege_of(const std::string& path) {
  struct stat file{};
  struct statvfs mount{};
  if (stat(path.c_str(), &file) != 0 || statvfs(path.c_str(), &mount) != 0 ||
      (mount.f_flag & ST_NOSUID) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) {
    return std::nullopt;
  }
  if ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) return "is setuid";
  if ((file.st_mode & S_ISGID) != 0 && (file.st_mode & S_IXGRP) != 0 && file.st_gid != getgid()) {
    return "is setgid";
  }
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
    return "has file capabilities";
  }
  return std::nullopt;
}

std::string loader_of(int file, const Elf64_Ehdr& header) {
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    const auto segment = record_at<Elf64_Phdr>(file, header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_INTERP) {
      return read_at(file, segment.p_offset, std::min<std::size_t>(segment.p_filesz, kMaxNamesBytes));
    }
  }
  return "";
}

std::optional<std::string> obstacle_in_elf(const std::string& path, int file) {
  const auto header = record_at<Elf64_Ehdr>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "is a 32-bit program, which cannot load farheap";
  const std::string loader = loader_of(file, header);
  if (loader.find("musl") != std::string::npos) return "uses musl, and farheap is built for glibc";
  const bool is_the_loader = path.find("/ld-linux") != std::string::npos || path.ends_with("/ld.so");
  if (loader.empty() && !is_the_loader) return "is statically linked, so it cannot load farheap";
  return std::nullopt;
}

// The program that a script's first line starts, seen through `env`.
std::string interpreter_in(std::string_view first_line) {
  std::vector<std::string_view> words = split(first_line.substr(2, first_line.find('\n') - 2), ' ');
  if (words.size() > 1 && words.front().ends_with("/env")) {
    std::erase_if(words, [](std::string_view word) {
      return word.ends_with("/env") || word.starts_with('-') || word.find('=') != std::string_view::npos;
    });
  }
  return words.empty() ? "" : look_up(std::string(words.front()));
}

}  // namespace

std::optional<std::string> why_not_pageable(const std::string& program) {
  std::string path = look_up(program);
  for (int depth = 0; depth <= kMaxInterpreters; ++depth) {
    if (!is_regular_file(path) || access(path.c_str(), X_OK) != 0) break;
    const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    if (const std::string start = read_at(file.get(), 0, kMaxFirstLineBytes); start.starts_with("#!")) {
      path = interpreter_in(start);
      continue;
    }
    if (const std::optional<std::string> privilege = privilege_of(path)) {
      return printable(path) + " " + *privilege + ", so the loader will not preload farheap into it";
    }
    const std::optional<std::string> obstacle = obstacle_in_elf(path, file.get());
    return obstacle ? std::optional{printable(path) + " " + *obstacle} : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace farheap::cli
