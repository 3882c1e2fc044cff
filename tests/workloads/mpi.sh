#!/usr/bin/env bash
# Open MPI: two ranks that exchange their halves of a large array.
# Usage: mpi.sh [PREFIX...]   The whole job runs under PREFIX.
# Prints a digest of the results on stdout; exits non-zero on failure.
# Peak anonymous MiB: 466
# Digest: 14999988709260
set -euo pipefail
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat > "$work/job.c" <<'C'
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  enum { N = 15000000 };
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  long *mine = malloc(N * sizeof *mine), *theirs = malloc(N * sizeof *theirs), sum = 0, total;
  for (long i = 0; i < N; i++) mine[i] = i * (rank + 3) % 1000003;
  for (int round = 0; round < 3; round++) {
    MPI_Sendrecv(mine, N, MPI_LONG, 1 - rank, 0, theirs, N, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (long i = 0; i < N; i++) mine[i] = (mine[i] * 7 + theirs[i]) % 1000003;
  }
  for (long i = 0; i < N; i++) sum += mine[i];
  MPI_Reduce(&sum, &total, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%ld\n", total);
  MPI_Finalize();
}
C
mpicc -O2 -o "$work/job" "$work/job.c" >&2

"$@" mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo -np 2 "$work/job" > "$work/out"
cat "$work/out"
