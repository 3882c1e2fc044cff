#!/usr/bin/env bash
# samtools: 1.2 million alignments sorted in memory. Nearly every access is scattered.
# Usage: samtools.sh [PREFIX...]   Only samtools runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 425
# Digest: dd9c5476af271fad321299ed911d9a9cb0f52905339222c3bf8c991e919584d0
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

perl -e '
    my $x = 1;
    sub draw { $x = $x * 48271 % 2147483647 }
    my $genome = join "", map { (qw(A C G T))[draw() >> 8 & 3] } 1 .. 1_000_000;
    print "\@SQ\tSN:c$_\tLN:10000000\n" for 0 .. 3;
    printf "r%d\t0\tc%d\t%d\t60\t150M\t*\t0\t0\t%s\t*\n", $_, draw() % 4, draw() % 9_999_000 + 1,
        substr($genome, draw() % 999_000, 150) for 1 .. 1_200_000' > "$work/in.sam"

"$@" samtools sort --no-PG -m 700M -O sam -o "$work/out" "$work/in.sam" >&2
sha256sum < "$work/out" | cut -d' ' -f1
