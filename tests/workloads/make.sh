#!/usr/bin/env bash
# A parallel build: make starts three compilers at once, and many small programs.
# Usage: make.sh [PREFIX...]   The whole job runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 624
# Digest: 6-11-14
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for n in 1 2 3; do
  cat > "$work/part$n.cpp" <<CPP
#include <bits/stdc++.h>
int part$n(const std::string& text) {
  std::map<std::string, std::vector<int>> places;
  for (std::size_t i = 0; i + $n <= text.size(); ++i) places[text.substr(i, $n)].push_back(i);
  return places.size();
}
CPP
done
cat > "$work/main.c" <<'C'
#include <cstdio>
#include <string>
int part1(const std::string&), part2(const std::string&), part3(const std::string&);
int main() { const std::string text = "she sells sea shells"; std::printf("%d-%d-%d\n", part1(text), part2(text), part3(text)); }
C
printf 'job: part1.o part2.o part3.o\n\tg++ -x c++ main.c -x none $^ -o $@\n' > "$work/Makefile"

"$@" make -s -j3 -C "$work" CXXFLAGS='-std=c++20 -O1' >&2
"$work/job"
