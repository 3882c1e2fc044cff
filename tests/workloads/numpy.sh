#!/usr/bin/env bash
# NumPy: np.load (one large read), k-means, in-place resize (realloc), a mostly
# untouched zero array (calloc), a transpose, and np.save (one large write).
# Integer arithmetic only, so the digest does not depend on the BLAS or the CPU.
# Usage: numpy.sh [PREFIX...]   Only the analysing python runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 395
# Digest: 40a91710bd55b5a500f5527ed578cc9f2dee206e3615fc65b9ce52c256896a74
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python=${PYTHON:-/usr/bin/python3}

"$python" - "$work/points.npy" <<'PY'
import sys
import numpy as np
rng = np.random.RandomState(1)
centres = rng.randint(0, 800, (8, 32)).astype(np.int32)
points = rng.randint(0, 400, (1_500_000, 32), dtype=np.int32)
points += centres[rng.randint(0, 8, len(points))]
np.save(sys.argv[1], points)
PY

cat > "$work/job.py" <<'PY'
import hashlib, sys
import numpy as np

digest = hashlib.sha256()
points = np.load(sys.argv[1])

centres = points[:8].copy()
for _ in range(2):
    sums, counts = np.zeros((8, 32), np.int64), np.zeros(8, np.int64)
    for i in range(0, len(points), 50_000):
        block = points[i:i + 50_000]
        label = ((centres * centres).sum(1) - 2 * (block @ centres.T)).argmin(1)
        for c in range(8):
            sums[c] += block[label == c].sum(0)
        counts += np.bincount(label, minlength=8)
    centres = (sums // np.maximum(counts, 1)[:, None]).astype(np.int32)
digest.update(centres)

grown = np.arange(1 << 18, dtype=np.int64)
while grown.nbytes < 128 << 20:
    n = len(grown)
    grown.resize(2 * n, refcheck=False)
    assert not grown[n:].any()
    np.multiply(grown[:n], 3, out=grown[n:])
grown.resize(len(grown) * 3 // 4, refcheck=False)
digest.update(grown)

sparse = np.zeros(1 << 30, np.uint8)
sparse[::1 << 27] = 1
assert sparse[::4096].sum() == 8
del sparse

digest.update(points[np.random.RandomState(2).randint(0, len(points), 100_000)].sum(0))
digest.update(np.ascontiguousarray(grown.reshape(3072, 4096).T))
np.save(sys.argv[2], points)
print(digest.hexdigest())
PY

"$@" "$python" "$work/job.py" "$work/points.npy" "$work/copy.npy" > "$work/out"

cmp "$work/points.npy" "$work/copy.npy" >&2
cat "$work/out"
