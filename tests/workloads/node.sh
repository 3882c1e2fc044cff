#!/usr/bin/env bash
# Node.js: a large Map of objects (V8 heap), Buffers (malloc), file I/O and zlib
# on the thread pool, a child process, and a WebAssembly out-of-bounds trap (SIGSEGV).
# Usage: node.sh [PREFIX...]   Only node and its child run under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 433
# Digest: 31e230906050f712df0d4135af3573d8a1b61e7f0c630188bf696d89e506d15b
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat > "$work/job.js" <<'JS'
const assert = require('assert'), crypto = require('crypto'), fs = require('fs/promises');
const zlib = require('zlib'), { promisify } = require('util'), { execFileSync } = require('child_process');

async function main(file) {
  const digest = crypto.createHash('sha256'), N = 1000000;
  let x = 1;
  const next = () => (x = x * 48271 % 2147483647);

  const map = new Map();
  for (let i = 0; i < N; i++) map.set('user' + i, { id: i, score: next() % 1000, tags: [i, i % 7, i % 11] });
  const buffers = [];
  for (let i = 0; i < 2400; i++) buffers.push(Buffer.alloc(65536, next() + ';'));

  let sum = 0;
  for (let i = 0; i < 1000000; i++) {
    const key = 'user' + Math.floor(N * (next() / 2147483647) * (next() / 2147483647)), row = map.get(key);
    sum += row.score + row.tags[1];
    if (i % 4 === 0) map.set(key, { id: row.id, score: row.score + 1, tags: row.tags.slice() });
  }
  digest.update(String(sum));

  const handle = await fs.open(file, 'w+');
  await handle.writev(buffers.slice(0, 500));
  await handle.readv(buffers.slice(500, 1000), 0);
  await handle.close();
  const packed = await Promise.all(buffers.slice(0, 64).map(b => promisify(zlib.deflate)(b)));
  packed.forEach((p, i) => assert(zlib.inflateSync(p).equals(buffers[500 + i])));
  digest.update(execFileSync('sha256sum', { input: buffers[2000] }));

  // A module with one page of memory and f(address) = i32.load(address).
  const wasm = Buffer.from('0061736d01000000' + '01060160017f017f' + '03020100' + '0503010001' +
                           '07050101660000' + '0a0901070020002802000b', 'hex');
  const { f } = new WebAssembly.Instance(new WebAssembly.Module(wasm)).exports;
  assert.strictEqual(f(0), 0);
  assert.throws(() => f(1 << 20), WebAssembly.RuntimeError);

  for (const b of buffers) digest.update(b);
  sum = 0;
  for (const row of map.values()) sum += row.score;
  console.log(digest.update(String(sum)).digest('hex'));
}
main(process.argv[2]).catch(e => { console.error(e); process.exit(1); });
JS

"$@" node --max-old-space-size=1024 "$work/job.js" "$work/data" > "$work/out"
cat "$work/out"
