#include "program/block_plan.h"

#include "ops/rule/staging.h"

enum { CACHE_BYTES = 20 << 10, SMALLEST_BLOCK = 512, LARGEST_BLOCK = 2048, LONG_ROW = 256, TILE_ELEMENTS = 8192 };

void *tgi_unread(void) {
  static double zeros[MOST_IN_CALL];
  return zeros;
}

kernel_call tgi_empty_call(const plan_step *rule, int64_t count) {
  const void *unread = tgi_unread();
  return (kernel_call){rule->wanted, count, {unread, unread, unread}, .y = unread, .add = rule->operands->adds};
}

void **tgi_place_in_call(kernel_call *call, const operand *o) {
  if (o->role == AS_SAVED) return &call->slopes;
  if (o->writes) return &call->out;
  return (void **)(o->role == AS_INPUT ? &call->in[o->index] : o->role == AS_GRAD ? &call->grad : &call->y);
}

tg_dims tgi_axes_of(const plan_step *map) {
  tg_dims axes = TG_DIMS(map->operands->count);
  EACH_OPERAND(o, map) {
    if (o->layout) tgi_refine_axes(&axes, o->layout);
  }
  return axes;
}

int64_t tgi_block_elements(const struct blocks *b) { return b->rows * b->inner; }

// ---- The box ----

// Short rows are taken several at a time, and long ones in equal parts.
static void choose_box(struct blocks *b, int64_t elements) {
  const tg_dims *axes = &b->axes;
  b->cut = axes->count - 1;
  b->inner = 1;
  while (b->cut && b->inner * axes->at[b->cut] < LONG_ROW) b->inner *= axes->at[b->cut--];
  const int64_t length = axes->at[b->cut], most = larger(elements / b->inner, 1);
  const int64_t unit = b->inner == 1 ? CACHE_LINE / 4 : 1;
  b->rows = smaller(length, ceil_div(ceil_div(length, ceil_div(length, most)), unit) * unit);
  b->in_line = ceil_div(length, b->rows);
  b->count = tgi_span(axes, 0, b->cut) * b->in_line;
}

static access_mode mode_of(const struct blocks *b, const plan_step *s, const operand *o, const tg_dims *strides) {
  if (o->buffer->home == IN_BLOCKS) return IN_SLOT;
  const tg_dims packed = tgi_strides(&b->axes);
  bool lies_together = true, repeats = true;
  for (int axis = b->cut; axis < packed.count; axis++) {
    lies_together &= strides->at[axis] == packed.at[axis];
    repeats &= strides->at[axis] == 0;
  }
  if (s->kind == SUM_STEP && o->writes) return BY_STRIDE;
  if (lies_together) return IN_PLACE;
  if (s->kind == COPY_STEP && s->operands[0].dtype == s->operands[1].dtype) return BY_STRIDE;
  return repeats && s->kind == RULE_STEP && may_repeat(s, o) ? REPEATED : STAGED;
}

// ---- Slots ----

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared
#define EACH_ACCESS(a, m, b)                                                      \
  for (block_member *m = (b)->members; m < (b)->members + (b)->member_count; m++) \
    for (block_access *a = m->accesses; a < m->accesses + m->step->operand_count; a++)
// NOLINTEND(bugprone-macro-parentheses)

// A slot is free again after the member that last uses its buffer. Slot 0 is for what a member stages or sums last.
static void choose_slots(struct blocks *b) {
  const block_member *busy_until[MOST_SLOTS] = {b->members + b->member_count};
  b->slots = 1;
  EACH_ACCESS(a, m, b) {
    if (a->mode != IN_SLOT && (a->mode != STAGED || a->of->writes)) continue;
    const block_member *last = m;
    a->is_steady = a->mode == STAGED;
    EACH_ACCESS(other, user, b) {
      if (other->of->buffer != a->of->buffer) continue;
      a->is_steady &= !other->of->writes;
      if (other->mode == a->mode && other->slot && tgi_same_elements(other->of, a->of)) a->slot = other->slot;
      last = user;
    }
    if (a->slot) continue;
    for (a->slot = a->is_steady ? b->slots : 1; a->slot < b->slots && busy_until[a->slot] >= m;) a->slot++;
    if (a->slot == b->slots) b->slots++;
    busy_until[a->slot] = a->is_steady ? busy_until[0] : last;
  }
}

static void plan_accesses(struct blocks *b) {
  EACH_ACCESS(a, m, b) {
    a->mode = mode_of(b, m->step, a->of, &a->strides);
    a->slot = 0;
  }
  choose_slots(b);
}

static void plan_staging(plan *p, const struct blocks *b, block_access *a) {
  if (a->mode != STAGED || a->of->writes || a->of->dtype < TG_F32) return;
  tg_dims box = b->axes;
  for (int axis = 0; axis <= b->cut; axis++) box.at[axis] = axis == b->cut ? b->rows : 1;
  row_walk rows;
  tgi_plan_walk(&rows, &box, &a->strides, 1);
  const bool has_rows = rows.outer_rank && b->inner % rows.length == 0 && (rows.step[0] == 0 || rows.step[0] == 1);
  if (has_rows && (a->rows = tgi_plan_take(p, 1, sizeof rows))) *a->rows = rows;
}

// ---- Members ----

static void plan_rule(const tg_tape *tape, block_member *m) {
  m->kernel = kernel_of(tape, m->step);
  m->call = tgi_empty_call(m->step, 0);
  m->call.add &= m->accesses->mode != STAGED;
  for (block_access *a = m->accesses; a < m->accesses + m->step->operand_count; a++) {
    a->in_call = (size_t)((char *)tgi_place_in_call(&m->call, a->of) - (char *)&m->call);
    if (a->mode == REPEATED) m->call.repeats[a->of->index] = true;
  }
}

// Where several blocks share a sum, each tile keeps partial sums of its own, so there are few tiles.
static void plan_sum(struct blocks *b, block_member *m) {
  enum { MOST_TILES = 64, TERMS_FOR_PARTIAL = 8 };
  const tg_dims *strides = &m->accesses->strides;
  while (strides->at[m->first_summed]) m->first_summed++;
  for (m->end_summed = m->first_summed; m->end_summed < strides->count && !strides->at[m->end_summed];) m->end_summed++;
  m->partials = -1;
  if (m->first_summed > b->cut || (m->first_summed == b->cut && b->in_line == 1)) return;
  const operand *result = m->step->operands;
  m->partials = b->partials;
  b->partials += sums_in(result);
  const int64_t most = smaller(MOST_TILES, ceil_div(result->count, TERMS_FOR_PARTIAL * sums_in(result)));
  b->in_tile = larger(b->in_tile, ceil_div(b->count, most));
}

struct blocks *tgi_plan_blocks(plan *p, const plan_step *s) {
  struct blocks *b = tgi_plan_take(p, 1, sizeof *b);
  if (!b) return NULL;
  size_t widest = 1;
  EACH_MEMBER(each, s) {
    if (!b->member_count++) b->axes = TG_DIMS(each->operands->count);
    tgi_refine_axes(&b->axes, &(layout){tgi_axes_of(each)});
    EACH_OPERAND(o, each) widest = size_of(o->dtype) > widest ? size_of(o->dtype) : widest;
  }
  block_member *next = b->members = tgi_plan_take(p, b->member_count, sizeof *b->members);
  EACH_MEMBER(each, s) {
    block_access *a = tgi_plan_take(p, each->operand_count, sizeof *a);
    if (!a) return NULL;
    *next++ = (block_member){each, a};
    EACH_OPERAND(o, each) {
      const layout order = layout_of(o);
      *a++ = (block_access){o, .strides = tgi_strides_along(&order, &b->axes)};
    }
  }

  // The modes depend on which axis is cut, and the size of a block on how many slots they need.
  choose_box(b, LARGEST_BLOCK);
  plan_accesses(b);
  const int64_t fitting = CACHE_BYTES / (int64_t)((size_t)(b->slots + 1) * widest);
  choose_box(b, larger(SMALLEST_BLOCK, smaller(fitting, LARGEST_BLOCK)));
  b->slot_bytes = (size_t)(ceil_div(tgi_block_elements(b) + STAGING_SLACK, CACHE_LINE) * CACHE_LINE) * widest;
  EACH_ACCESS(a, m, b) plan_staging(p, b, a);
  b->in_tile = ceil_div(TILE_ELEMENTS, tgi_block_elements(b));
  for (block_member *m = b->members; m < b->members + b->member_count; m++) {
    if (m->step->kind == RULE_STEP) plan_rule(p->tape, m);
    if (m->step->kind == SUM_STEP) plan_sum(b, m);
  }
  b->tiles = ceil_div(b->count, b->in_tile);
  return b;
}
