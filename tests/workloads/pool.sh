#!/usr/bin/env bash
# Python: three forked workers with arrays of their own, beside a block of shared memory.
# Usage: pool.sh [PREFIX...]   The whole job runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 664
# Digest: 2114871376429852-2123748332617145-2119241420652954
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat > "$work/job.py" <<'PY'
import mmap, multiprocessing
import numpy as np

shared = np.frombuffer(mmap.mmap(-1, 64 << 20), dtype=np.int64)
shared[:] = np.arange(shared.size) % 1009
together = multiprocessing.Barrier(3)

def work(seed):
    a = np.arange(shared.size) * (2 * seed + 3) % 1000003
    b = np.cumsum(a) % 1000003
    c = a * shared + b
    together.wait(600)
    return int(a.sum() + b.sum() + c.sum())

with multiprocessing.get_context("fork").Pool(3) as pool:
    print(*pool.map_async(work, range(3), chunksize=1).get(600), sep="-")
PY

"$@" "${PYTHON:-/usr/bin/python3}" "$work/job.py" > "$work/out"
cat "$work/out"
