/* A Jacobi solver whose threads share two plates. It does not use farheap: jacobi_processes.c is its port.
 *
 * usage: jacobi_threads SIZE STEPS WORKERS */
#include <pthread.h>

#include "jacobi.h"

static struct problem problem;
static double* plates[2];
static pthread_barrier_t barrier;

static void* work(void* worker) {
  const struct band band = band_of(&problem, (long)worker);
  for (long step = 0; step < problem.steps; ++step) {
    relax(plates[step % 2], plates[(step + 1) % 2], problem.size, band);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 4) die("usage: jacobi_threads SIZE STEPS WORKERS");
  problem = read_problem(argv + 1);
  plates[0] = make_plate(&problem);
  plates[1] = make_plate(&problem);
  pthread_barrier_init(&barrier, NULL, problem.workers);

  pthread_t* const threads = allocate(problem.workers * sizeof *threads);
  for (long worker = 0; worker < problem.workers; ++worker) {
    if (pthread_create(&threads[worker], NULL, work, (void*)worker) != 0) die("cannot start a thread");
  }
  for (long worker = 0; worker < problem.workers; ++worker) pthread_join(threads[worker], NULL);
  print_plate(plates[problem.steps % 2], problem.size);
  return 0;
}
