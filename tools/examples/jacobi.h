/* The problem that both Jacobi solvers solve: steady heat in a square plate whose rim is held fixed. */
#ifndef JACOBI_H
#define JACOBI_H

#include <inttypes.h>
#include <string.h>

#include "example.h"

struct problem {
  size_t size; /* Rows, and cells in a row, rim included. */
  long steps;
  long workers;
};

/* The rows from `first` up to `end` that one worker computes. */
struct band {
  size_t first;
  size_t end;
};

/* From SIZE, STEPS and WORKERS. */
static inline struct problem read_problem(char** arguments) {
  const long size = number(arguments[0], 3, 1024);
  return (struct problem){size, number(arguments[1], 0, 1000000000), number(arguments[2], 1, size - 2)};
}

static inline struct band band_of(const struct problem* problem, long worker) {
  const size_t inner_rows = problem->size - 2;
  return (struct band){1 + inner_rows * worker / problem->workers,
                       1 + inner_rows * (worker + 1) / problem->workers};
}

/* Every cell starts at a temperature of its own, so that a stale or misplaced row changes the result. */
static inline double* make_plate(const struct problem* problem) {
  const size_t cells = problem->size * problem->size;
  double* const plate = allocate(cells * sizeof(double));
  for (size_t cell = 0; cell < cells; ++cell) plate[cell] = (double)(mix(cell) % 1000);
  return plate;
}

static inline void relax(const double* from, double* to, size_t size, struct band band) {
  for (size_t row = band.first; row < band.end; ++row) {
    for (size_t cell = row * size + 1; cell < (row + 1) * size - 1; ++cell) {
      to[cell] = (from[cell - size] + from[cell - 1] + from[cell + 1] + from[cell + size]) / 4;
    }
  }
}

/* The digest covers every bit of every cell. */
static inline void print_plate(const double* plate, size_t size) {
  uint64_t digest = 0;
  for (size_t cell = 0; cell < size * size; ++cell) {
    uint64_t bits = 0;
    memcpy(&bits, &plate[cell], sizeof bits);
    digest = mix(digest + bits);
  }
  printf("centre %.17g\ndigest %016" PRIx64 "\n", plate[size / 2 * size + size / 2], digest);
}

#endif
