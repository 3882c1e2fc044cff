#!/usr/bin/env bash
# CPython: a dict of 800,000 small lists, read and changed by a forked
# multiprocessing pool, then piped through subprocesses (vfork, fork, posix_spawn).
# Usage: python.sh [PREFIX...]   Only python and its children run under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 495
# Digest: 356b67f99263659d9052a53232b45f35d0e1227039faf286e79e58428dc588ee
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python=${PYTHON:-/usr/bin/python3}

cat > "$work/job.py" <<'PY'
import gc, hashlib, multiprocessing, os, subprocess, zlib

N = 800_000
gc.disable()
table = {"user%d" % i: [i * 7919 % 1000003, "%d;" % i * 16, (i, i + 1)] for i in range(N)}
gc.enable()

def total(part):
    crc = 0
    for i in range(part * N // 4, (part + 1) * N // 4, 2):
        row = table["user%d" % i]
        crc = zlib.crc32(row[1].encode(), crc + row[0] & 0xFFFFFFFF)
        row[0] = -1  # must stay private to this worker
    return crc

digest = hashlib.sha256()
with multiprocessing.get_context("fork").Pool(2) as pool:
    pending = pool.map_async(total, range(4))
    for i in range(0, N, 10):  # must stay private to the parent
        table["user%d" % i][1] = "changed"
    digest.update(repr(pending.get(timeout=1800)).encode())
    pool.close()
    pool.join()

text = "".join("%s %d %s\n" % (k, v[0], v[1][:8]) for k, v in table.items()).encode()
assert b" -1 " not in text
expected = hashlib.sha256(text).hexdigest().encode()
for options in ({}, {"preexec_fn": lambda: table["user1"][0]}):
    out = subprocess.run(["sha256sum"], input=text, stdout=subprocess.PIPE, check=True, **options)
    assert out.stdout.split()[0] == expected
assert os.waitpid(os.posix_spawnp("true", ["true"], os.environ), 0)[1] == 0
assert os.system("exit 3") == 3 << 8
gc.collect()
digest.update(expected)
print(digest.hexdigest())
PY

PYTHONHASHSEED=0 "$@" "$python" "$work/job.py" > "$work/out"
cat "$work/out"
