/* Two processes pass a number back and forth through a region, each adding one to it.
 *
 * usage: pingpong URL ROUNDS */
#include <farheap.h>
#include <inttypes.h>
#include <unistd.h>

#include "example.h"

/* The region. Each side has a counter of the balls that have been sent to it. */
struct table {
  uint64_t ball;
  uint64_t sent_to[2];
};

struct player {
  struct farheap_queue* queue;
  uint64_t region;
  int side;
  uint64_t ball;
};

static uint64_t counter_of(int side) { return offsetof(struct table, sent_to) + side * sizeof(uint64_t); }

static void join(struct player* player, const char* url, const char* name) {
  struct farheap_region region;
  TRY(farheap_queue_open(url, NULL, &player->queue));
  TRY(farheap_region_open(player->queue, name, sizeof(struct table), FARHEAP_CREATE, &region));
  TRY(farheap_register(player->queue, &player->ball, sizeof player->ball));
  player->region = region.id;
}

/* Whoever sees the NOTIFY also sees the WRITE before it. */
static void hit(struct player* player) {
  ++player->ball;
  const struct farheap_instruction batch[] = {
      {.opcode = FARHEAP_WRITE,
       .region = player->region,
       .buffer = &player->ball,
       .bytes = sizeof player->ball},
      {.opcode = FARHEAP_NOTIFY, .region = player->region, .offset = counter_of(1 - player->side)},
  };
  TRY(farheap_execute(player->queue, batch, COUNT_OF(batch), NULL));
}

/* The FENCE keeps the READ back until the WAIT has finished. */
static void receive(struct player* player, uint64_t round) {
  const struct farheap_instruction batch[] = {
      {.opcode = FARHEAP_WAIT,
       .region = player->region,
       .offset = counter_of(player->side),
       .operand = round},
      {.opcode = FARHEAP_FENCE},
      {.opcode = FARHEAP_READ,
       .region = player->region,
       .buffer = &player->ball,
       .bytes = sizeof player->ball},
  };
  TRY(farheap_execute(player->queue, batch, COUNT_OF(batch), NULL));
}

int main(int argc, char** argv) {
  if (argc != 3) die("usage: pingpong URL ROUNDS");
  const uint64_t rounds = number(argv[2], 1, 1000000000);
  char name[32];
  snprintf(name, sizeof name, "pingpong-%d", (int)getpid());

  /* A queue does not cross a fork, so each side opens its own. */
  const pid_t child = fork();
  if (child < 0) die("cannot fork");
  struct player player = {.side = child == 0};
  join(&player, argv[1], name);

  const double start = seconds_now();
  for (uint64_t round = 1; round <= rounds; ++round) {
    if (player.side == 0) hit(&player);
    receive(&player, round);
    if (player.ball != 2 * round - player.side) die("the wrong ball arrived");
    if (player.side == 1) hit(&player);
  }
  const double seconds = seconds_now() - start;
  farheap_queue_close(player.queue);
  if (child == 0) return 0;

  await_children();
  printf("ball %" PRIu64 "\nround trip %.2f us\n", player.ball, seconds * 1e6 / (double)rounds);
  return 0;
}
