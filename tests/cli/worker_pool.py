"""Eight forked workers, each with a heap of its own, that print a digest of what they read back."""

import hashlib
import multiprocessing
import multiprocessing.synchronize
import random

WORKERS = 8
BLOCK_BYTES = 1 << 20
BLOCKS = 48

barrier: multiprocessing.synchronize.Barrier = multiprocessing.Barrier(WORKERS)


def work(seed: int) -> bytes:
    blocks = [random.Random(seed * BLOCKS + index).randbytes(BLOCK_BYTES) for index in range(BLOCKS)]
    barrier.wait()  # Every heap is whole before any is read, and until all have been.
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    barrier.wait()
    return digest.digest()


def main() -> None:
    pool = multiprocessing.get_context("fork").Pool(WORKERS)
    digests = pool.map(work, range(WORKERS), chunksize=1)
    pool.close()
    pool.join()
    print(hashlib.sha256(b"".join(digests)).hexdigest())


if __name__ == "__main__":
    main()
