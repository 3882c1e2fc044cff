#!/usr/bin/env bash
# Redis: populate, skewed GETs, BGSAVE (fork) while keys are overwritten, then load
# the snapshot in a second server: it must hold exactly the data at the fork.
# Usage: redis.sh [PREFIX...]   Only the first redis-server runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 340
# Digest: 49487cc992034c6c869708944c447d96df164cac
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
job=
cleanup() {
    local f
    for f in "$work"/*.pid; do
        if [ -s "$f" ]; then kill -KILL "$(cat "$f")" 2>/dev/null || true; fi
    done
    if [ -n "$job" ]; then kill "$job" 2>/dev/null || true; wait "$job" 2>/dev/null || true; fi
    rm -rf "$work"
}
trap cleanup EXIT
fail() { echo "redis: $*" >&2; tail -n 20 "$work"/*.log >&2 || true; exit 1; }

start() { # NAME [PREFIX...]
    local name=$1; shift
    sock=$work/$name.sock
    "$@" redis-server --port 0 --unixsocket "$sock" --pidfile "$work/$name.pid" \
        --dir "$work" --logfile "$work/$name.log" --save '' --appendonly no \
        --rdbcompression no --enable-debug-command yes >&2 &
    job=$!
    for _ in $(seq 1200); do
        [ "$(redis-cli -s "$sock" ping 2>/dev/null)" = PONG ] && return
        kill -0 "$job" 2>/dev/null || fail "$name server exited"
        sleep 0.05
    done
    fail "$name server did not start"
}
stop() { redis-cli -s "$sock" shutdown nosave >&2; wait "$job" || fail "exit status $?"; job=; }

cat > "$work/client.py" <<'PY'
import hashlib, random, socket, sys, time

KEYS, BATCH = 90_000, 200
sock = socket.socket(socket.AF_UNIX)
sock.connect(sys.argv[1])
replies = sock.makefile("rb")

def value(k, version):
    return hashlib.md5(b"%d/%d" % (k, version)).digest() * (16 << k % 5) * (1 if k % 5 < 4 else 3)

def reply():
    line = replies.readline()
    if line[:1] == b"$" and line[1:2] != b"-":
        return replies.read(int(line[1:]) + 2)[:-2]
    if line[:1] in (b"+", b":"):
        return line[1:-2]
    sys.exit("unexpected reply %r" % line)

def send(commands):
    sock.sendall(b"".join(
        b"*%d\r\n" % len(c) + b"".join(b"$%d\r\n%s\r\n" % (len(a), a) for a in c) for c in commands))
    return [reply() for _ in commands]

def store(keys, version):
    for i in range(0, len(keys), BATCH):
        send([(b"SET", b"k%d" % k, value(k, version)) for k in keys[i:i + BATCH]])

def check(keys, version_of):
    for i in range(0, len(keys), BATCH):
        part = keys[i:i + BATCH]
        for k, got in zip(part, send([(b"GET", b"k%d" % k) for k in part])):
            if got != value(k, version_of(k)):
                sys.exit("wrong value for key %d" % k)

store(range(KEYS), 0)
rng = random.Random(1)
check([int(KEYS * rng.random() ** 5) * 7919 % KEYS for _ in range(60_000)], lambda k: 0)
print(send([(b"DEBUG", b"DIGEST")])[0].decode())

# Overwrite a quarter of the keys in place while the child writes the snapshot.
send([(b"BGSAVE",)])
changed = range(0, KEYS, 4)
for i in range(0, len(changed), BATCH):
    send([(b"SETRANGE", b"k%d" % k, b"0", value(k, 1)) for k in changed[i:i + BATCH]])
while b"rdb_bgsave_in_progress:1" in (info := send([(b"INFO", b"persistence")])[0]):
    time.sleep(0.05)
if b"rdb_last_bgsave_status:ok" not in info:
    sys.exit("BGSAVE failed")
check(range(0, KEYS, 3), lambda k: int(k % 4 == 0))
send([(b"MEMORY", b"PURGE")])
check(range(0, KEYS, 31), lambda k: int(k % 4 == 0))
PY

start main "$@"
at_fork=$("${PYTHON:-/usr/bin/python3}" "$work/client.py" "$sock") || fail "client failed"
stop

start verify
loaded=$(redis-cli -s "$sock" debug digest)
stop

[ "$at_fork" = "$loaded" ] || fail "snapshot digest $loaded, expected $at_fork"
echo "$loaded"
