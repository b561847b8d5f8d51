#include <string.h>

#include "engine/parallel.h"
#include "engine/walk.h"
#include "ops/reduce/sum.h"
#include "ops/rule/staging.h"
#include "program/block_plan.h"

typedef struct {
  const tg_tape *tape;
  const struct blocks *plan;
  char *slots;  // for each thread, and then room for a block's sums
  size_t thread_bytes;
  double *partials;
} block_job;

typedef struct {
  const tg_tape *tape;
  const struct blocks *plan;
  char *slots;
  double *sums, *partials;
  tg_dims at;   // the block's first element, along the axes up to the cut
  tg_dims box;  // 1 along the axes before the cut
  tg_dims packed;
  int64_t first, count;
  struct {
    const void *from;
    int64_t count;
  } staged[MOST_SLOTS];
} block_cursor;

static void *slot_of(const block_cursor *c, const block_access *a) {
  return c->slots + (size_t)a->slot * c->plan->slot_bytes;
}

static int64_t offset_of(const block_cursor *c, const block_access *a) {
  if (!a->of->layout) return c->first;
  int64_t offset = 0;
  for (int axis = 0; axis <= c->plan->cut; axis++) offset += c->at.at[axis] * a->strides.at[axis];
  return offset;
}

static void *in_memory(const block_cursor *c, const block_access *a) {
  return (char *)a->of->data + offset_of(c, a) * (int64_t)size_of(a->of->dtype);
}

static void stage(block_cursor *c, const block_access *a) {
  const void *from = in_memory(c, a);
  if (a->is_steady && c->staged[a->slot].from == from && c->staged[a->slot].count >= c->count) return;
  if (a->rows) {
    tgi_stage_rows(c->tape, a->of->dtype, slot_of(c, a), from, a->rows, 0, 0, c->count / a->rows->length);
  } else {
    tgi_copy_strided(c->tape, a->of->dtype, &c->box,
                     &(strided_copy){slot_of(c, a), from, c->packed, a->strides, false});
  }
  c->staged[a->slot].from = from;
  c->staged[a->slot].count = c->count;
}

static void unstage(const block_cursor *c, const block_access *a) {
  const strided_copy copy = {in_memory(c, a), slot_of(c, a), a->strides, c->packed, a->of->adds};
  tgi_copy_strided(c->tape, a->of->dtype, &c->box, &copy);
}

static inline void *address_of(block_cursor *c, const block_access *a) {
  if (a->mode == STAGED && !a->of->writes) stage(c, a);
  return a->mode == STAGED || a->mode == IN_SLOT ? slot_of(c, a) : in_memory(c, a);
}

static void run_rule(block_cursor *c, const block_member *m) {
  kernel_call call = m->call;
  call.count = c->count;
  for (const block_access *a = m->accesses; a < m->accesses + m->step->operand_count; a++) {
    void *address = address_of(c, a);
    memcpy((char *)&call + a->in_call, &address, sizeof address);
  }
  m->kernel(&call);
}

static void run_copy(block_cursor *c, const block_member *m) {
  const block_access *to = &m->accesses[0], *from = &m->accesses[1];
  const strided_copy copy = {address_of(c, to), address_of(c, from), to->strides, from->strides, to->of->adds};
  if (to->mode == BY_STRIDE || from->mode == BY_STRIDE) {
    tgi_copy_strided(c->tape, to->of->dtype, &c->box, &copy);
  } else if (copy.add) {
    tgi_store(c->tape, to->of->dtype, copy.to, copy.from, c->count, true);
  } else if (to->mode != IN_PLACE) {
    tgi_stage_as(c->tape, copy.to, to->of->dtype, copy.from, from->of->dtype, c->count);
  } else {
    tgi_convert(copy.to, to->of->dtype, copy.from, from->of->dtype, c->count);
  }
}

static void run_sum(block_cursor *c, const block_member *m) {
  const block_access *to = m->accesses;
  const axis_split axis = {tgi_span(&c->box, 0, m->first_summed), tgi_span(&c->box, m->first_summed, m->end_summed),
                           tgi_span(&c->box, m->end_summed, c->box.count)};
  const int64_t count = axis.outer * axis.inner;
  tgi_sum_here(c->tape, address_of(c, &m->accesses[1]), axis, c->sums);
  if (m->partials < 0) {
    tgi_round_sums(c->tape, c->sums, count, m->step->argument, (gradient){in_memory(c, to), to->of->adds});
  } else {
    tgi_store(c->tape, TG_F64, c->partials + m->partials + offset_of(c, to), c->sums, count, true);
  }
}

static void run_block(block_cursor *c) {
  for (const block_member *m = c->plan->members; m < c->plan->members + c->plan->member_count; m++) {
    if (m->kernel) {
      run_rule(c, m);
    } else if (m->step->kind == COPY_STEP) {
      run_copy(c, m);
    } else {
      run_sum(c, m);
    }
    if (m->accesses->mode == STAGED) unstage(c, m->accesses);
  }
}

static void run_tile(void *context, int64_t tile, int thread) {
  const block_job *job = context;
  const struct blocks *b = job->plan;
  const int64_t start = tile * b->in_tile, end = smaller(start + b->in_tile, b->count), length = b->axes.at[b->cut];
  block_cursor c;  // most of `staged` is never used
  c.tape = job->tape, c.plan = b;
  c.slots = job->slots + (size_t)thread * job->thread_bytes;
  c.sums = (double *)(c.slots + (size_t)b->slots * b->slot_bytes);
  c.partials = memset(job->partials + tile * b->partials, 0, (size_t)b->partials * sizeof *c.partials);
  memset(c.staged, 0, (size_t)b->slots * sizeof *c.staged);
  c.first = (start / b->in_line * length + start % b->in_line * b->rows) * b->inner;
  c.at = tgi_position(&b->axes, c.first);
  c.packed = tgi_strides(&b->axes);
  c.box = b->axes;
  for (int axis = 0; axis < b->cut; axis++) c.box.at[axis] = 1;
  for (int64_t i = start; i < end; i++) {
    const int64_t rows = c.box.at[b->cut] = smaller(b->rows, length - c.at.at[b->cut]);
    c.count = rows * b->inner;
    run_block(&c);
    c.first += c.count;
    c.at.at[b->cut] += rows;
    for (int axis = b->cut; axis > 0 && c.at.at[axis] == b->axes.at[axis]; axis--) {
      c.at.at[axis] = 0;
      c.at.at[axis - 1]++;
    }
  }
}

static void finish_sums(const block_job *job) {
  const struct blocks *b = job->plan;
  for (int64_t tile = 1; tile < b->tiles; tile++)
    tgi_store(job->tape, TG_F64, job->partials, job->partials + tile * b->partials, b->partials, true);
  for (const block_member *m = b->members; m < b->members + b->member_count; m++) {
    if (m->step->kind != SUM_STEP || m->partials < 0) continue;
    const operand *to = m->step->operands;
    tgi_round_sums(job->tape, job->partials + m->partials, sums_in(to), m->step->argument,
                   (gradient){to->data, to->adds});
  }
}

// A copy or a sum by itself has nothing to keep in cache, and its own loops know its cases better.
static bool run_alone(tg_tape *tape, const struct blocks *b) {
  const block_member *m = b->members;
  const block_access *to = &m->accesses[0], *from = &m->accesses[1];
  if (m->step->kind == COPY_STEP && to->of->dtype == from->of->dtype) {
    const strided_copy copy = {to->of->data, from->of->data, to->strides, from->strides, to->of->adds};
    tgi_copy_strided(tape, to->of->dtype, &b->axes, &copy);
    return true;
  }
  if (m->step->kind != SUM_STEP || from->of->layout) return false;
  tgi_sum_floats(tape, TG_F32, from->of->data, &b->axes, (1U << m->end_summed) - (1U << m->first_summed), 1,
                 m->step->argument, (gradient){to->of->data, to->of->adds});
  return true;
}

void tgi_run_blocks(tg_tape *tape, const struct blocks *b) {
  static const double NANOSECONDS_A_MEMBER = 0.25;
  if (b->member_count == 1 && run_alone(tape, b)) return;
  const int64_t elements = tgi_block_elements(b);
  const int threads =
      tgi_threads_for(b->tiles, NANOSECONDS_A_MEMBER * b->member_count * (double)elements * (double)b->count);
  const size_t sums_bytes = (size_t)ceil_div(elements, CACHE_LINE) * CACHE_LINE * sizeof(double);
  block_job job = {tape, b, .thread_bytes = (size_t)b->slots * b->slot_bytes + sums_bytes};
  job.slots = tgi_scratch(tape, threads, job.thread_bytes);
  job.partials = tgi_scratch(tape, b->tiles * b->partials + 1, sizeof *job.partials);
  if (!job.slots || !job.partials) return;
  tgi_parallel(threads, b->tiles, run_tile, &job);
  if (b->partials) finish_sums(&job);
}
