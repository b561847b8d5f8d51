// Sweeps a run of large elementwise nodes one block of elements at a time, so that the gradients between them never
// leave the cache. Each element gets the same operations, in the same order, as from one step after another.
#include "engine/adjoints.h"
#include "engine/parallel.h"
#include "engine/variable.h"

enum { LONGEST_RUN = 24, MOST_INPUTS = 3, BLOCK = 8192, LEAST_ELEMENTS = 32768 };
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
  char *blocks;  // [thread, step, BLOCK]
} block_run;

static bool can_join(const sweep *s, const node *y, const node *first) {
  if (!y->op->backward_part || y->input_count > MOST_INPUTS || y->numel != first->numel || y->dtype != first->dtype)
    return false;
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    const bool lines_up = x->numel == y->numel || (x->numel == 1 && !role_of(&s->way, x));
    if (!lines_up || x->dtype != y->dtype || is_stale(y, x)) return false;
  }
  return true;
}

static bool is_read_by(const block_run *run, const node *x) {
  for (int k = 0; k < run->count; k++) {
    for (int i = 0; i < run->steps[k].y->input_count; i++) {
      if (run->steps[k].y->in[i] == x) return true;
    }
  }
  return false;
}

// The nodes that the sweep would step through next, for as long as they can join.
static void find_run(const sweep *s, const node *first, block_run *run) {
  enum { FARTHEST = 8 * LONGEST_RUN };
  for (uint32_t index = first->index; index >= s->way.first && first->index - index < FARTHEST; index--) {
    const node *y = node_at(s->tape, index);
    if (!tgi_leads_on(&s->way, y) || !(*adjoint_of(s, y) || is_read_by(run, y))) continue;
    if (run->count == LONGEST_RUN || !can_join(s, y, first)) return;
    run->steps[run->count++] = (block_step){y, .grad = {*adjoint_of(s, y)}};
  }
}

// Where the next term of x's adjoint goes.
static place place_for(const sweep *s, block_run *run, const node *x) {
  if (!role_of(&s->way, x)) return (place){0};
  void **adjoint = adjoint_of(s, x);
  if (*adjoint) return (place){*adjoint, .wanted = true, .add = true};
  int k = 0;
  while (k < run->count && run->steps[k].y != x) k++;
  if (k == run->count || role_of(&s->way, x) == ROLE_TARGET) *adjoint = new_adjoint(s->tape, x);
  const place found = {*adjoint, k, true, k < run->count && run->steps[k].grad.wanted};
  if (k < run->count) run->steps[k].grad = found;
  return found;
}

static void sweep_block(void *context, int64_t tile, int thread) {
  const block_run *run = context;
  const tg_dtype dtype = run->steps[0].y->dtype;
  const int64_t first = tile * BLOCK, count = smaller(BLOCK, run->steps[0].y->numel - first);
  const void *own = element_at(run->blocks, dtype, (int64_t)thread * run->count * BLOCK);
#define ADDRESS(at) ((at).whole ? element_at((at).whole, dtype, first) : element_at(own, dtype, (at).block * BLOCK))
  for (const block_step *step = run->steps; step < run->steps + run->count; step++) {
    for (int i = 0; i < step->y->input_count; i++) {
      if (!step->into[i].wanted) continue;
      const gradient into = {ADDRESS(step->into[i]), step->into[i].add};
      step->y->op->backward_part(run->tape, step->y, i, first, count, ADDRESS(step->grad), into);
    }
  }
#undef ADDRESS
}

uint32_t tgi_step_by_blocks(const sweep *s, const node *y) {
  if (y->numel < LEAST_ELEMENTS || !y->op->backward_part || s->tape->trapping) return 0;
  block_run run = {s->tape};
  find_run(s, y, &run);
  if (run.count < 2) return 0;
  for (block_step *step = run.steps; step < run.steps + run.count; step++) {
    for (int i = 0; i < step->y->input_count; i++) step->into[i] = place_for(s, &run, step->y->in[i]);
  }
  const int64_t blocks = ceil_div(y->numel, BLOCK);
  const int threads = tgi_threads_for(blocks, (double)y->numel * run.count * NANOSECONDS_AN_ELEMENT);
  run.blocks = tgi_pool_take(s->tape, (int64_t)threads * run.count * BLOCK, size_of(y->dtype));
  if (!failed(s->tape)) tgi_parallel(threads, blocks, sweep_block, &run);
  tgi_pool_give(s->tape, run.blocks);
  for (int k = 0; k < run.count; k++) retire(s, run.steps[k].y);
  return run.steps[run.count - 1].y->index;
}
