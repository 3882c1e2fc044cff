#!/usr/bin/env bash
# GNU sort: 2.8 million lines sorted in one large buffer by two threads.
# Usage: sort.sh [PREFIX...]   Only sort runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 332
# Digest: 9d0c1db60798ad56903f9ef8ff698126bcccbf3abd9b9b9eebe6daf77eca83e4
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

perl -e '
    my $x = 1;
    for my $i (1 .. 2_800_000) {
        $x = $x * 48271 % 2147483647;
        printf "%08x\t%d\tGET /catalogue/item/%d?lang=en&view=full\n", $x, $i, $x % 99991;
    }' > "$work/in"

"$@" sort -S 1G --parallel=2 -T "$work" -o "$work/out" "$work/in" >&2

sort -c "$work/out"
sha256sum < "$work/out" | cut -d' ' -f1
