// The second half of a story: the notes of an observer of the sweep that tg_backward runs.
#include <inttypes.h>
#include <string.h>

#include "engine/walk.h"
#include "grad/backward.h"
#include "grad/explain/conclusions.h"
#include "grad/explain/notes.h"
#include "grad/explain/outline.h"
#include "ops/core/run.h"

enum { MOST_NAMED_IN_FOLD = 10 };

typedef struct {
  observer observer;  // first, so that one points to the other
  outline outline;
  story *story;
  const study *study;
  words *words;
  tg_tape *tape;
  int64_t *fold_counts;  // for each edge into the fold, the contributions that have come back along it
  int64_t hidden_zeros;
  bool has_left_fold;
} narrator;

static const char *say_gradient(const narrator *r, const node *x, const void *data) {
  return tgi_say_tensor(r->words, data, real_type(x->dtype), shape_of(x));
}

static void *new_gradient(tg_tape *tape, const node *x) {
  return tgi_pool_take(tape, numel_of(x), size_of(real_type(x->dtype)));
}

static void *new_ones(tg_tape *tape, const node *x) {
  void *ones = new_gradient(tape, x);
  if (ones) tgi_fill(ones, real_type(x->dtype), numel_of(x), 1);
  return ones;
}

static void note_hidden_zero(narrator *r, const passed_share *passed) {
  const vocabulary *v = &r->outline.vocabulary;
  const bool named = r->hidden_zeros < MOST_NAMED_IN_FOLD;
  const char *note = tgi_zero_note(v, passed, named);
  if (note && named) {
    note =
        tgi_say(r->words, "at %s = %s, %s", v->name_of(v->context, passed->y), tgi_value_formula(v, passed->y), note);
    r->story->fold_note = tgi_say_lines(r->words, r->story->fold_note, note);
  }
  r->hidden_zeros += note != NULL;
}

// ---- One contribution ----

static contribution *add_contribution(story *s, int edge_index, const char *target) {
  s->edges[edge_index].contribution = s->contribution_count;
  s->contributions[s->contribution_count] = (contribution){.edge = edge_index, .target = target};
  return &s->contributions[s->contribution_count++];
}

// The local slope in numbers: for an elementwise operation, and for any other from one number to one number.
static const char *say_slope(const narrator *r, const node *y, int input) {
  const char *text = NULL;
  if (y->op->elementwise) {
    const uint32_t mark = r->tape->count;
    const node *slope = tgi_record_slope(r->tape, y, input);
    if (slope) text = tgi_say_tensor(r->words, data_of(slope), slope->dtype, shape_of(slope));
    tgi_truncate(r->tape, mark);
  } else if (numel_of(y) == 1 && numel_of(y->in[input]) == 1 && y->input_count <= 3) {
    SCOPED void *one = new_ones(r->tape, y);
    number_slot slope;
    gradient into[3] = {{0}};
    into[input].data = &slope;
    if (one) y->op->backward(r->tape, y, one, into);
    if (!failed(r->tape)) text = say_gradient(r, y->in[input], &slope);
  }
  return text;
}

static void describe(const narrator *r, const entry *from, int input, const void *grad, const void *share,
                     contribution *c) {
  const node *y = from->node, *x = y->in[input];
  const vocabulary *v = &r->outline.vocabulary;
  const char *slope = y->op->elementwise ? tgi_slope_formula(v, y, input, true) : NULL;
  c->formula = slope ? tgi_say(r->words, "%s * %s", from->adjoint_name, slope)
                     : tgi_gradient_formula(v, y, input, from->adjoint_name);
  c->slope = numel_of(y) <= MOST_ELEMENTS_IN_FULL ? say_slope(r, y, input) : NULL;
  if (c->slope) c->factors = tgi_say(r->words, *c->slope == '-' ? "%s * (%s)" : "%s * %s", from->adjoint, c->slope);
  c->note = tgi_zero_note(v, &(passed_share){y, input, grad, share}, true);
  c->warns = c->note != NULL;
  if (slope && numel_of(x) != numel_of(y)) {
    c->formula = tgi_say(r->words, "sum(%s)", c->formula);
    if (c->factors) c->factors = tgi_say(r->words, "sum(%s)", c->factors);
    c->note = tgi_say_lines(r->words, c->note, tgi_broadcast_note(v, y, input, true));
  }
}

// ---- The sweep ----

// Tells in one line for each shown node what the folded operations gave it. `grad` is out of the table, for y's step.
static void leave_fold(narrator *r, const sweep *running, const node *y, const void *grad) {
  story *s = r->story;
  r->has_left_fold = true;
  for (int i = s->edge_count - 1; i >= 0; i--) {
    if (!r->fold_counts[i]) continue;
    const entry *to = &s->entries[s->edges[i].from];
    contribution *c = add_contribution(s, i, to->adjoint_name);
    c->formula =
        tgi_say(r->words, "%" PRId64 " folded contribution%s", r->fold_counts[i], r->fold_counts[i] > 1 ? "s" : "");
    c->total = say_gradient(r, to->node, y && to->node == y ? grad : adjoint_of(running, to->node));
  }
  if (r->hidden_zeros > MOST_NAMED_IN_FOLD) {
    s->fold_note = tgi_say(r->words, "%s\nand 0 meets inf or nan in %" PRId64 " more folded contributions",
                           s->fold_note, r->hidden_zeros - MOST_NAMED_IN_FOLD);
  }
}

static void note_step(observer *self, const sweep *s, const node *y, const void *grad, const gradient *shares) {
  (void)shares;
  narrator *r = (narrator *)self;
  const place *at = &r->outline.places[y->index];
  if (y->index < r->outline.first_folded && !r->has_left_fold) leave_fold(r, s, y, grad);
  if (at->entry >= 0) r->story->entries[at->entry].adjoint = say_gradient(r, y, grad);
}

static int edge_of(const outline *o, const node *y, int input) {
  if (!tgi_is_listed(o, y, input)) return -1;
  int edge_index = o->places[y->index].first_edge;
  for (int i = 0; i < input; i++) edge_index += tgi_is_listed(o, y, i);
  return edge_index;
}

static const char *say_total(const narrator *r, const node *x, const void *earlier, const void *share) {
  SCOPED void *total = new_gradient(r->tape, x);
  if (!total) return NULL;
  tgi_store(r->tape, real_type(x->dtype), total, earlier, numel_of(x), false);
  tgi_store(r->tape, real_type(x->dtype), total, share, numel_of(x), true);
  return say_gradient(r, x, total);
}

static void note_share(observer *self, const sweep *s, const node *y, int input, const void *grad, const void *share) {
  narrator *r = (narrator *)self;
  const outline *o = &r->outline;
  const node *x = y->in[input];
  const int shown = o->places[y->index].entry, edge_index = shown >= 0 ? edge_of(o, y, input) : -1;
  if (shown < 0) {
    note_hidden_zero(r, &(passed_share){y, input, grad, share});
    if (o->places[x->index].fold_edge >= 0) r->fold_counts[o->places[x->index].fold_edge]++;
  }
  if (edge_index < 0) return;
  const char *target = tgi_adjoint_name(r->words, o->vocabulary.name_of(o->vocabulary.context, x));
  contribution *c = add_contribution(r->story, edge_index, target);
  describe(r, &r->story->entries[shown], input, grad, share, c);
  c->share = say_gradient(r, x, share);
  if (adjoint_of(s, x)) c->total = say_total(r, x, adjoint_of(s, x), share);
  if (input + 1 == MOST_LISTED_INPUTS && input + 1 < y->input_count) {
    c->note = tgi_say(r->words, "%d more inputs are not listed", y->input_count - MOST_LISTED_INPUTS);
  }
}

static void narrate(narrator *r, const node *y) {
  SCOPED int64_t *fold_counts = r->fold_counts = tgi_pool_take_zeroed(r->tape, r->story->edge_count, sizeof(int64_t));
  SCOPED void *ones = new_ones(r->tape, y);
  AT_EXIT(tgi_close_sweep) sweep s = {r->tape, &tgi_to_every_variable, &r->observer};
  if (failed(r->tape) || !tgi_sweep_with_care(&s, y, ones, NULL)) return;
  if (!r->has_left_fold) leave_fold(r, &s, NULL, NULL);
  for (uint32_t i = 0; i < s.target_count; i++) {
    const node *x = node_at(r->tape, s.targets[i]);
    const int shown = r->outline.places[x->index].entry;
    if (shown >= 0) r->story->entries[shown].adjoint = say_gradient(r, x, adjoint_of(&s, x));
  }
  tgi_conclude(&r->outline, r->study, &s);
}

static void free_places(const narrator *r) { tgi_pool_give(r->tape, r->outline.places); }

bool tgi_tell_story(tg_tape *tape, const node *y, const study *of, story *s) {
  *s = (story){.words = {tape}};
  AT_EXIT(free_places)
  narrator r = {{note_step, note_share}, .story = s, .study = of, .words = &s->words, .tape = tape};
  if (!tgi_outline(s, y, &r.outline)) return false;
  tgi_introduce(&r.outline, of);
  if (y->needs_grad) {
    narrate(&r, y);
  } else if (of) {
    tgi_conclude(&r.outline, of, NULL);
  }
  return !failed(tape);
}

void tgi_free_story(story *s) {
  tgi_pool_give(s->words.tape, s->own_derivatives);
  tgi_pool_give(s->words.tape, s->conclusions);
  tgi_pool_give(s->words.tape, s->contributions);
  tgi_pool_give(s->words.tape, s->edges);
  tgi_pool_give(s->words.tape, s->entries);
  tgi_free_words(&s->words);
}
