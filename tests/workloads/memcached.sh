#!/usr/bin/env bash
# memcached: fill the slabs, then skewed GETs and overwrites from two connections.
# Started as root, memcached changes its uid to nobody.
# Usage: memcached.sh [PREFIX...]   Only memcached runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 373
# Digest: b9237ef87dc865c6efea2978dca955c8c59247a765565c8f76d6d81454ece0bf
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
job=
cleanup() {
    if [ -s "$work/run/pid" ]; then kill -KILL "$(cat "$work/run/pid")" 2>/dev/null || true; fi
    if [ -n "$job" ]; then kill "$job" 2>/dev/null || true; wait "$job" 2>/dev/null || true; fi
    rm -rf "$work"
}
trap cleanup EXIT

mkdir "$work/run"
user=()
if [ "$(id -u)" = 0 ]; then
    user=(-u nobody)
    chmod 711 "$work"
    chown nobody "$work/run"
fi

"$@" memcached "${user[@]}" -s "$work/run/sock" -P "$work/run/pid" -m 1024 -M -t 2 >&2 &
job=$!
for _ in $(seq 1200); do
    [ -S "$work/run/sock" ] && [ -s "$work/run/pid" ] && break
    kill -0 "$job"
    sleep 0.05
done

"${PYTHON:-/usr/bin/python3}" - "$work/run/sock" > "$work/digest" <<'PY'
import hashlib, random, socket, sys
from concurrent.futures import ThreadPoolExecutor

KEYS, BATCH = 110_000, 100

def value(k, version):
    return hashlib.md5(b"%d/%d" % (k, version)).digest() * (12, 60, 200, 500)[k % 4]

def client(number):
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(sys.argv[1])
    replies = sock.makefile("rb")
    keys = range(number * KEYS // 2, (number + 1) * KEYS // 2)
    version, digest, rng = {}, hashlib.sha256(), random.Random(number)

    def store(part):
        out = []
        for k in part:
            version[k] = version.get(k, -1) + 1
            v = value(k, version[k])
            out.append(b"set k%d 0 0 %d\r\n%s\r\n" % (k, len(v), v))
        sock.sendall(b"".join(out))
        for k in part:
            if replies.readline() != b"STORED\r\n":
                raise RuntimeError("key %d was not stored" % k)

    def check(part):
        sock.sendall(b"get %s\r\n" % b" ".join(b"k%d" % k for k in part))
        for k in part:
            got = replies.read(int(replies.readline().split()[3]) + 2)[:-2]
            if got != value(k, version[k]):
                raise RuntimeError("wrong value for key %d" % k)
            digest.update(got[:16])
        if replies.readline() != b"END\r\n":
            raise RuntimeError("missing END")

    def skewed(n):
        return [keys[int(len(keys) * rng.random() ** 5) * 7919 % len(keys)] for _ in range(n)]

    for i in range(0, len(keys), BATCH):
        store(keys[i:i + BATCH])
    for _ in range(600):
        check(skewed(BATCH))
        store(skewed(10))
    for i in range(0, len(keys), BATCH):
        check(keys[i:i + BATCH])
    return digest.digest()

with ThreadPoolExecutor(2) as pool:
    print(hashlib.sha256(b"".join(pool.map(client, (0, 1)))).hexdigest())
PY
# memcached exits only on the next whole second of its clock, which a benchmark should not count.
[ -z "${WORK_DONE_FILE:-}" ] || touch "$WORK_DONE_FILE"
kill -TERM "$(cat "$work/run/pid")"
wait "$job"
job=
rm -f "$work/run/pid"
cat "$work/digest"
