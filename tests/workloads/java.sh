#!/usr/bin/env bash
# Java with G1: a HashMap under churn, large arrays, a direct buffer, a heap that
# shrinks and grows again, null checks in compiled code (SIGSEGV) and a child process.
# Usage: java.sh [PREFIX...]   Only java and its child run under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 408
# Digest: 69605a98
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat > "$work/Job.java" <<'JAVA'
import java.nio.ByteBuffer;
import java.util.*;
import java.util.zip.CRC32;

public class Job {
    static int length(byte[] b) { return b.length; }

    static byte[] row(Random random) {
        byte[] b = new byte[100 + random.nextInt(200)];
        random.nextBytes(b);
        return b;
    }

    static void round(int rows, Random random, CRC32 crc) {
        Map<Integer, byte[]> map = new HashMap<>();
        for (int i = 0; i < rows; i++) map.put(i, row(random));
        long[] big = new long[4 << 20];
        for (int i = 0; i < 1_000_000; i++) {
            int key = (int) (rows * random.nextDouble() * random.nextDouble());
            big[random.nextInt(big.length)] += length(map.get(key));
            if (i % 3 == 0) map.put(key, row(random));
        }
        for (int i = 0; i < rows; i++) crc.update(map.get(i));
        crc.update(Integer.toString(Arrays.hashCode(big)).getBytes());
        try {
            length(map.get(-1));
            throw new AssertionError("no exception");
        } catch (NullPointerException expected) {
            crc.update(1);
        }
    }

    public static void main(String[] args) throws Exception {
        Random random = new Random(1);
        CRC32 crc = new CRC32();
        ByteBuffer direct = ByteBuffer.allocateDirect(32 << 20);
        while (direct.hasRemaining()) direct.putLong(random.nextLong());
        round(800_000, random, crc);
        System.gc();
        round(400_000, random, crc);
        if (new ProcessBuilder("true").start().waitFor() != 0) throw new AssertionError("child failed");
        crc.update(direct.flip());
        System.out.printf("%08x%n", crc.getValue());
    }
}
JAVA
javac -d "$work" "$work/Job.java" >&2

"$@" java -XX:+UseG1GC -Xms32m -Xmx420m -XX:ActiveProcessorCount=2 -XX:-UsePerfData \
    -XX:ErrorFile="$work/crash.log" -cp "$work" Job > "$work/out" || { cat "$work/out" >&2; exit 1; }
cat "$work/out"
