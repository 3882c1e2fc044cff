#!/usr/bin/env bash
# A pipeline in which two sorts are large at the same time.
# Usage: pipeline.sh [PREFIX...]   The whole job runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 385
# Digest: 602424855-197752320
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

perl -e '
    my $x = 1;
    for (1 .. 110_000) {
        $x = $x * 48271 % 2147483647;
        printf "%08x %05d %s\n", $x, $x % 99991, "$x," x 170;
    }' > "$work/in"

# shellcheck disable=SC2016  # The inner shell expands it.
"$@" bash -o pipefail -c 'sort -S 1G --parallel=1 "$0" | sort -S 1G --parallel=1 -s -k2,2 | cksum' "$work/in" > "$work/out"
tr ' ' - < "$work/out"
