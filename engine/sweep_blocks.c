// Sweeps a run of large elementwise nodes one block of elements at a time, so that the gradients between them never
// leave the cache. Each element gets the same operations, in the same order, as from one step after another.
#include "engine/parallel.h"
#include "engine/step.h"
#include "engine/variable.h"

enum { LONGEST_RUN = 24, MOST_INPUTS = 3, BLOCK = 16384, LEAST_ELEMENTS = 32768 };
static const double NANOSECONDS_AN_ELEMENT = 0.3;

// Where an adjoint is: in a whole buffer or, if that is null, in a block of each thread's own.
typedef struct {
  void *whole;
  int block;
  bool wanted, add;
} place;

typedef struct {
  const node *y;
  place grad, into[MOST_INPUTS];
} block_step;

typedef struct {
  const tg_tape *tape;
  block_step steps[LONGEST_RUN];
  int count;
  int64_t length;
  char *blocks;  // [thread, step, BLOCK]
} block_run;

// Only the first node may be a sum of all its input.
static bool can_join(const sweep *s, const block_run *run, const node *y, tg_dtype dtype) {
  const bool fits = numel_of(y) == run->length || (numel_of(y) == 1 && run->count == 0);
  if (!y->op->backward_part || y->input_count > MOST_INPUTS || !fits || y->dtype != dtype) return false;
  if (is_target(s->way, y) || stale_input(s->tape, y)) return false;
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    const bool lines_up = numel_of(x) == run->length || (numel_of(x) == 1 && !is_wanted(s->way, x));
    if (!lines_up || x->dtype != dtype) return false;
  }
  return true;
}

static int times_read(const block_run *run, const node *x) {
  int times = 0;
  for (int k = 0; k < run->count; k++) {
    for (int i = 0; i < run->steps[k].y->input_count; i++) times += run->steps[k].y->in[i] == x;
  }
  return times;
}

// The nodes that the sweep would step through next, for as long as they can join.
static void find_run(const sweep *s, const node *first, block_run *run) {
  enum { FARTHEST = 8 * LONGEST_RUN };
  for (uint32_t index = first->index; index && first->index - index < FARTHEST; index--) {
    const node *y = node_at(s->tape, index);
    if (!is_wanted(s->way, y) || !passes_on(s->way, y) || !(adjoint_of(s, y) || times_read(run, y))) continue;
    if (run->count == LONGEST_RUN || !can_join(s, run, y, first->dtype)) return;
    run->steps[run->count++] = (block_step){y, .grad = {adjoint_of(s, y)}};
  }
}

// Where the step's term of one input's adjoint goes.
static place place_for(const sweep *s, block_run *run, const block_step *step, int input) {
  const node *x = step->y->in[input];
  if (!is_wanted(s->way, x)) return (place){0};
  void **whole = &reach(s, x)->buffer;
  if (*whole) return (place){*whole, .wanted = true, .add = true};
  int k = 0;
  while (k < run->count && run->steps[k].y != x) k++;
  if (k == run->count) {
    *whole = new_adjoint(s->tape, x);
  } else if (has_bit(step->y->op->unit_slopes, input) && times_read(run, x) == 1) {
    run->steps[k].grad = step->grad;  // x's whole adjoint is y's, so nothing has to be copied
    return (place){0};
  }
  const place found = {*whole, k, true, k < run->count && run->steps[k].grad.wanted};
  if (k < run->count) run->steps[k].grad = found;
  return found;
}

static void sweep_block(void *context, int64_t tile, int thread) {
  const block_run *run = context;
  const tg_dtype dtype = run->steps[0].y->dtype;
  const int64_t first = tile * BLOCK, count = smaller(BLOCK, run->length - first);
  const void *own = element_at(run->blocks, dtype, (int64_t)thread * run->count * BLOCK);
#define ADDRESS(at) ((at).whole ? element_at((at).whole, dtype, first) : element_at(own, dtype, (at).block * BLOCK))
  for (const block_step *step = run->steps; step < run->steps + run->count; step++) {
    const void *grad = numel_of(step->y) == 1 ? step->grad.whole : ADDRESS(step->grad);
    for (int i = 0; i < step->y->input_count; i++) {
      if (!step->into[i].wanted) continue;
      const gradient into = {ADDRESS(step->into[i]), step->into[i].add};
      step->y->op->backward_part(run->tape, step->y, i, first, count, grad, into);
    }
  }
#undef ADDRESS
}

bool tgi_step_by_blocks(const sweep *s, const node *y) {
  if (!y->op->backward_part || s->observer) return false;
  const int64_t length = larger(numel_of(y), numel_of(y->in[0]));
  if (length < LEAST_ELEMENTS) return false;
  block_run run = {s->tape, .length = length};
  find_run(s, y, &run);
  if (run.count < 2) return false;
  for (block_step *step = run.steps; step < run.steps + run.count; step++) {
    for (int i = 0; i < step->y->input_count; i++) step->into[i] = place_for(s, &run, step, i);
  }
  const int64_t blocks = ceil_div(length, BLOCK);
  const int threads = tgi_threads_for(blocks, (double)length * run.count * NANOSECONDS_AN_ELEMENT);
  run.blocks = tgi_pool_take(s->tape, (int64_t)threads * run.count * BLOCK, size_of(y->dtype));
  if (!failed(s->tape)) tgi_parallel(threads, blocks, sweep_block, &run);
  tgi_pool_give(s->tape, run.blocks);
  for (int k = 0; k < run.count; k++) drop_adjoint(s, run.steps[k].y);
  return true;
}
