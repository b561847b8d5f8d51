// Gathers maps over the same number of elements into steps that go block by block.
//
// A group stays open, and so moves down the list, until a step that cannot join it needs it. Open groups never depend
// on each other. A buffer's mark has a bit for each one that reads it, and another for each that writes it.
#include "program/blocks.h"
#include "program/passes.h"

enum { MOST_OPEN = 8, WRITTEN = MOST_OPEN, ANY_GROUP = (1 << MOST_OPEN) - 1 };

typedef struct {
  plan_step *first, *last;  // null if it is not open
  int count;
  tg_dims axes;
} group;

typedef struct {
  plan *plan;
  plan_step **end;  // of the new list
  group open[MOST_OPEN];
} fuser;

static void emit(fuser *f, plan_step *s) {
  *f->end = s;
  f->end = &s->next;
  s->next = NULL;
}

static unsigned bit_for(const operand *o, int g) { return 1U << (o->writes ? WRITTEN + g : g); }

static plan_step *take_members(fuser *f, int g) {
  plan_step *members = f->open[g].first;
  EACH_STEP(s, members) EACH_OPERAND(o, s) o->buffer->mark &= ~bit_for(o, g);
  f->open[g] = (group){0};
  return members;
}

static void close_groups(fuser *f, unsigned which) {
  for (int g = 0; g < MOST_OPEN; g++) {
    plan_step *members = which >> g & 1 ? take_members(f, g) : NULL;
    plan_step *fused = members && members->next ? tgi_plan_take(f->plan, 1, sizeof *fused) : NULL;
    if (fused) *fused = (plan_step){.kind = FUSED_STEP, .shape = members->shape, .members = members};
    if (members) emit(f, fused ? fused : members);
  }
}

// A block is taken through all the members at once, so two may share a buffer that is written only if they have the
// same elements in each block, or write other ones. A sum is complete only at the end.
static bool can_follow(const plan_step *s, const plan_step *earlier) {
  EACH_OPERAND(o, s) EACH_OPERAND(other, earlier) {
    if (o->buffer != other->buffer || !(o->writes || other->writes)) continue;
    const bool is_sum = (o->writes && s->kind == SUM_STEP) || (other->writes && earlier->kind == SUM_STEP);
    const bool are_parts = !reads_buffer(o) && !reads_buffer(other);
    if (!are_parts && (is_sum || !tgi_same_elements(o, other))) return false;
  }
  return true;
}

// Whether s, and the groups that it has joined so far, can join this one too. If so, they are counted in `all`.
static bool can_join(const plan_step *s, const group *g, group *all) {
  if (!g->first || g->first->operands->count != s->operands->count || g->count + all->count > MOST_MEMBERS)
    return false;
  EACH_STEP(member, g->first) {
    if (!can_follow(s, member)) return false;
  }
  tg_dims axes = all->axes;
  if (!tgi_refine_axes(&axes, &(layout){g->axes})) return false;
  all->axes = axes;
  all->count += g->count;
  return true;
}

static void append(group *to, int g, plan_step *list) {
  EACH_STEP(s, list) {
    EACH_OPERAND(o, s) o->buffer->mark |= bit_for(o, g);
    *(to->last ? &to->last->next : &to->first) = s;
    to->last = s;
  }
}

static int free_group(fuser *f) {
  int oldest = 0;
  for (int g = 0; g < MOST_OPEN; g++) {
    if (!f->open[g].first) return g;
    if (f->open[g].last->position < f->open[oldest].last->position) oldest = g;
  }
  close_groups(f, 1U << oldest);
  return oldest;
}

// `needed` are the groups that s depends on, and `near` those that share a buffer with it.
static void add_map(fuser *f, plan_step *s, unsigned needed, unsigned near) {
  group all = {.count = 1, .axes = tgi_axes_of(s)};
  unsigned joined = 0;
  for (int g = 0; g < MOST_OPEN; g++) {
    if (near >> g & 1 && can_join(s, &f->open[g], &all)) joined |= 1U << g;
  }
  close_groups(f, needed & ~joined);
  const int own = joined ? __builtin_ctz(joined) : free_group(f);
  for (int g = 0; g < MOST_OPEN; g++) {
    if (joined >> g & 1) append(&all, own, take_members(f, g));
  }
  s->next = NULL;
  append(&all, own, s);
  f->open[own] = all;
}

// What one fused step alone uses, always in one way, need never exist as a whole.
static void keep_in_blocks(const plan_step *fused) {
  EACH_STEP(s, fused->members) EACH_OPERAND(o, s) {
    buffer *b = o->buffer;
    if (is_temporary(b) && b->first_use == b->last_use && !b->mark) b->home = IN_BLOCKS;
    if (b->home != IN_BLOCKS || is_whole(o)) continue;
    b->home = IN_ARENA;
    b->mark = true;
  }
}

void tgi_fuse_maps(plan *p) {
  tgi_count_uses(p);
  plan_step *rest = p->steps;
  fuser f = {p, &p->steps};
  p->steps = NULL;
  while (rest) {
    plan_step *s = rest;
    rest = s->next;
    unsigned needed = has_effect(s) ? ANY_GROUP : 0, near = 0;
    EACH_OPERAND(o, s) {
      const unsigned readers = o->buffer->mark & ANY_GROUP, writers = o->buffer->mark >> WRITTEN;
      needed |= writers | (o->writes ? readers : 0);
      near |= writers | (!o->layout || o->writes ? readers : 0);
    }
    if (is_map(s) && (s->operands->count >= FEWEST_FUSED || p->is_for_export)) {
      add_map(&f, s, needed, near);
    } else {
      close_groups(&f, needed);
      emit(&f, s);
    }
  }
  close_groups(&f, ANY_GROUP);
  tgi_count_uses(p);
  EACH_STEP(s, p->steps) {
    if (s->kind == FUSED_STEP) keep_in_blocks(s);
  }
}
