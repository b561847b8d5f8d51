// Gives buffers places in the arena. Each takes the smallest gap that holds it at its first use, and leaves it after
// its last. A buffer's mark says that it has a place, or has passed it on.
#include "program/passes.h"

enum { MOST_GAPS = 128, PLACED = 1, PASSED_ON = 2 };

typedef struct {
  size_t start, end;
} gap;

typedef struct {
  gap gaps[MOST_GAPS];  // in order, and none touching another
  int count;
  size_t end;
} free_space;

static size_t room_for(const buffer *b) {
  const size_t unit = b->bytes < CACHE_LINE ? CACHE_LINE / 2 : CACHE_LINE;
  return (b->bytes + unit - 1) / unit * unit;
}

static void remove_gap(free_space *space, int at) {
  for (space->count--; at < space->count; at++) space->gaps[at] = space->gaps[at + 1];
}

static size_t aligned(size_t start, size_t bytes) {
  return bytes < CACHE_LINE ? start : (start + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

static size_t take_room(free_space *space, size_t bytes) {
  int best = -1;
  for (int i = 0; i < space->count; i++) {
    const gap g = space->gaps[i];
    const bool is_smaller = best < 0 || g.end - g.start < space->gaps[best].end - space->gaps[best].start;
    if (aligned(g.start, bytes) + bytes <= g.end && is_smaller) best = i;
  }
  if (best < 0 && space->count && space->gaps[space->count - 1].end == space->end) best = space->count - 1;
  const size_t start = aligned(best < 0 ? space->end : space->gaps[best].start, bytes);
  if (start + bytes > space->end) space->end = start + bytes;
  if (best < 0) return start;
  space->gaps[best].start = start + bytes;
  if (start + bytes >= space->gaps[best].end) remove_gap(space, best);
  return start;
}

// With too many gaps the smallest is forgotten, which keeps the time for each buffer bounded.
static void give_room(free_space *space, gap freed) {
  if (space->count == MOST_GAPS) {
    int least = 0;
    for (int i = 1; i < space->count; i++) {
      if (space->gaps[i].end - space->gaps[i].start < space->gaps[least].end - space->gaps[least].start) least = i;
    }
    remove_gap(space, least);
  }
  int at = space->count++;
  for (; at && space->gaps[at - 1].start > freed.start; at--) space->gaps[at] = space->gaps[at - 1];
  space->gaps[at] = freed;
  for (int left = at; left >= at - 1 && left >= 0; left--) {
    if (left + 1 == space->count || space->gaps[left].end != space->gaps[left + 1].start) continue;
    space->gaps[left].end = space->gaps[left + 1].end;
    remove_gap(space, left + 1);
  }
}

// Whether `writer`, a member of s, may put its result over b: nothing that comes later still needs an element.
static bool can_overwrite(const plan_step *s, const plan_step *writer, const operand *written, const buffer *b) {
  if (!is_temporary(b) || b->mark != PLACED || b->last_use != s->position || b->bytes != written->buffer->bytes)
    return false;
  bool is_later = false;
  EACH_MEMBER(m, s) {
    EACH_OPERAND(o, m) {
      if (o->buffer != b) continue;
      const bool is_allowed = is_map(m) ? is_whole(o) && size_of(o->dtype) == size_of(written->dtype)
                                        : o->role == AS_GRAD && is_whole(o) && o->dtype == written->dtype;
      if (is_later || !is_allowed ||
          (m == writer && (o->writes || (m->kind == COPY_STEP && o->dtype != written->dtype))))
        return false;
    }
    is_later |= m == writer;
  }
  return true;
}

static tg_dtype arena_of(const plan *p, const operand *o) { return p->is_for_export ? o->dtype : 0; }

static buffer *spent_buffer(const plan *p, const plan_step *s, const plan_step *writer, const operand *written) {
  const bool in_place = is_map(writer) || (writer->kind == CLOSURE_STEP && writer->op->in_place);
  if (!in_place || !is_whole(written) || written->role == AS_SAVED) return NULL;
  EACH_MEMBER(m, s) {
    EACH_OPERAND(o, m) {
      if (arena_of(p, o) == arena_of(p, written) && can_overwrite(s, writer, written, o->buffer)) return o->buffer;
    }
    if (m == writer) break;
  }
  return NULL;
}

void tgi_place_buffers(plan *p) {
  free_space spaces[TG_F64 + 1] = {0};
  tgi_count_uses(p);
  EACH_STEP(s, p->steps) {
    EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
      buffer *b = o->buffer;
      if (b->home != IN_ARENA || b->mark) continue;
      buffer *spent = o->writes ? spent_buffer(p, s, m, o) : NULL;
      b->offset = spent ? spent->offset : take_room(&spaces[arena_of(p, o)], room_for(b));
      b->mark = PLACED;
      if (spent) spent->mark = PASSED_ON;
    }
    EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
      buffer *b = o->buffer;
      if (b->home != IN_ARENA || b->mark != PLACED || b->last_use != s->position || !b->bytes) continue;
      give_room(&spaces[arena_of(p, o)], (gap){b->offset, b->offset + room_for(b)});
      b->mark = PASSED_ON;
    }
  }
  p->arena_bytes = spaces->end;
  for (int dtype = 0; dtype <= TG_F64; dtype++) p->typed_bytes[dtype] = spaces[dtype].end;
}
