/* jacobi_threads.c, ported to processes. The two shared plates move into a region, and the barrier becomes
 * a counter there. Each worker computes in its own copy, and exchanges only the rows at its band's edges.
 *
 * usage: jacobi_processes URL SIZE STEPS WORKERS */
#include <farheap.h>
#include <unistd.h>

#include "jacobi.h"

/* The region holds the barrier's counter at offset 0, and then the plates. */
enum { kPlatesOffset = 64 };

static struct problem problem;
static double* plates[2];
static struct farheap_queue* queue;
static struct farheap_region region;

static void join(const char* url, const char* name) {
  const size_t plate_bytes = problem.size * problem.size * sizeof(double);
  TRY(farheap_queue_open(url, NULL, &queue));
  TRY(farheap_region_open(queue, name, kPlatesOffset + 2 * plate_bytes, FARHEAP_CREATE, &region));
  TRY(farheap_register(queue, plates[0], plate_bytes));
  TRY(farheap_register(queue, plates[1], plate_bytes));
}

/* Copies rows between this worker's plate and the same place in the shared one. The rim never changes. */
static struct farheap_instruction copy(int opcode, long plate, size_t first_row, size_t rows) {
  const int is_rim = first_row == 0 || first_row == problem.size - 1;
  return (struct farheap_instruction){
      .opcode = opcode,
      .region = region.id,
      .offset = kPlatesOffset + (plate * problem.size + first_row) * problem.size * sizeof(double),
      .buffer = plates[plate] + first_row * problem.size,
      .bytes = is_rim ? 0 : rows * problem.size * sizeof(double),
  };
}

static void exchange_edges(long plate, struct band band, uint64_t round) {
  const struct farheap_instruction batch[] = {
      copy(FARHEAP_WRITE, plate, band.first, 1),
      copy(FARHEAP_WRITE, plate, band.end - 1, 1),
      {.opcode = FARHEAP_NOTIFY, .region = region.id},
      {.opcode = FARHEAP_WAIT, .region = region.id, .operand = round * problem.workers},
      {.opcode = FARHEAP_FENCE},
      copy(FARHEAP_READ, plate, band.first - 1, 1),
      copy(FARHEAP_READ, plate, band.end, 1),
  };
  TRY(farheap_execute(queue, batch, COUNT_OF(batch), NULL));
}

static void gather_result(long plate, struct band band, uint64_t round, int prints) {
  const struct farheap_instruction batch[] = {
      copy(FARHEAP_WRITE, plate, band.first, band.end - band.first),
      {.opcode = FARHEAP_NOTIFY, .region = region.id},
      {.opcode = FARHEAP_WAIT, .region = region.id, .operand = round * problem.workers},
      {.opcode = FARHEAP_FENCE},
      copy(FARHEAP_READ, plate, 1, prints ? problem.size - 2 : 0),
  };
  TRY(farheap_execute(queue, batch, COUNT_OF(batch), NULL));
  if (prints) print_plate(plates[plate], problem.size);
}

static void work(long worker) {
  const struct band band = band_of(&problem, worker);
  for (long step = 0; step < problem.steps; ++step) {
    relax(plates[step % 2], plates[(step + 1) % 2], problem.size, band);
    exchange_edges((step + 1) % 2, band, step + 1);
  }
  gather_result(problem.steps % 2, band, problem.steps + 1, worker == 0);
}

int main(int argc, char** argv) {
  if (argc != 5) die("usage: jacobi_processes URL SIZE STEPS WORKERS");
  problem = read_problem(argv + 2);
  plates[0] = make_plate(&problem);
  plates[1] = make_plate(&problem);
  char name[32];
  snprintf(name, sizeof name, "jacobi-%d", (int)getpid());

  long worker = problem.workers - 1;
  for (; worker > 0; --worker) {
    const pid_t child = fork();
    if (child < 0) die("cannot fork");
    if (child == 0) break;
  }
  join(argv[1], name);
  work(worker);
  farheap_queue_close(queue);
  await_children();
  return 0;
}
