#!/usr/bin/env bash
# SQLite: build an in-memory table, index it, then scan, join, update and check it.
# Usage: sqlite.sh [PREFIX...]   Only sqlite3 runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 481
# Digest: 2a7e519340d73b4d2c126388a285e73064ca601a8f3229c192f4c0ad68b3a50d
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat > "$work/job.sql" <<'SQL'
PRAGMA temp_store = MEMORY;
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT);
WITH RECURSIVE g(i, x) AS (
    SELECT 1, 48271 UNION ALL SELECT i + 1, x * 48271 % 2147483647 FROM g WHERE i < 600000)
INSERT INTO orders
SELECT i, x % 50021, x % 99991, replace(hex(zeroblob(19)), '00', printf('%010d', x)) || printf('%0200d', i) FROM g;
CREATE INDEX by_customer ON orders(customer, cents);
CREATE INDEX by_note ON orders(substr(note, 1, 12));
SELECT count(*), sum(cents), sum(length(note)) FROM orders;
SELECT customer, sum(cents) AS total FROM orders GROUP BY customer ORDER BY total DESC, customer LIMIT 20;
SELECT count(*), sum(substr(b.note, 371, 10)) FROM orders a JOIN orders b ON b.id = a.id * 7919 % 600000 + 1
    WHERE a.customer < 12000;
UPDATE orders SET cents = cents + 1, note = substr(note, 6) || 'moved' WHERE id % 13 = 0;
DELETE FROM orders WHERE id % 29 = 0;
SELECT hex(sha3_query('SELECT * FROM orders WHERE id % 5 = 0 ORDER BY id'));
PRAGMA quick_check;
SQL

"$@" sqlite3 -batch -bail -init /dev/null :memory: < "$work/job.sql" > "$work/out"

[ "$(tail -n 1 "$work/out")" = ok ]
sha256sum < "$work/out" | cut -d' ' -f1
