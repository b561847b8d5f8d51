// The second half of a story: a reverse sweep, with the closures that tg_backward runs, that stops to take notes.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/sweep.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "grad/explain/outline.h"
#include "ops/core/run.h"

enum { MOST_NAMED_IN_FOLD = 10 };

typedef struct {
  outline outline;
  story *story;
  words *words;
  tg_tape *tape;
  void **adjoints;       // of each node: a pool buffer, or null if nothing has reached it
  int64_t *fold_counts;  // for each edge into the fold, the contributions that have come back along it
  int64_t hidden_zero_rules;
} narrator;

static const char *say_gradient(const narrator *r, const node *x, const void *data) {
  return tgi_say_tensor(r->words, data, real_type(x->dtype), x->shape);
}

static void *new_gradient(tg_tape *tape, const node *x) {
  return tgi_pool_take(tape, x->numel, size_of(real_type(x->dtype)));
}

static void *new_ones(tg_tape *tape, const node *x) {
  void *ones = new_gradient(tape, x);
  if (ones) tgi_fill(ones, real_type(x->dtype), x->numel, 1);
  return ones;
}

static void free_gradients(tg_tape *tape, gradient *into, int count) {
  for (int i = 0; into && i < count; i++) tgi_pool_give(tape, into[i].data);
  tgi_pool_give(tape, into);
}

// Runs y's closure. Given the table of adjoints, it takes the inputs' own out of it and adds to them, so that the sums
// round as tg_backward's do. Otherwise each input gets just its share. The caller frees the result.
static gradient *run_closure(tg_tape *tape, const node *y, const void *grad, void **adjoints) {
  gradient *into = tgi_pool_take_zeroed(tape, y->input_count, sizeof *into);
  for (int i = 0; into && i < y->input_count; i++) {
    const node *x = y->in[i];
    if (!x->needs_grad) continue;
    into[i].add = adjoints && adjoints[x->index];
    into[i].data = into[i].add ? adjoints[x->index] : new_gradient(tape, x);
    if (into[i].add) adjoints[x->index] = NULL;
  }
  if (into && !failed(tape) && tgi_check_fresh(tape, y)) {
    y->op->backward(tape, y, grad, into);
    tgi_arena_rewind(&tape->memory.scratch, 0);
  }
  return into;
}

// ---- The zero rule ----

static bool is_ordinary(double value) { return value != 0 && isfinite(value); }

// What the zero rule settled between y's adjoint and one slope, or null. Unless `in_words`, any text stands for it.
static const char *zero_rule_note(const narrator *r, const node *y, int input, const void *grad, bool in_words) {
  int64_t at = 0, count = 0;
  while (y->op->elementwise && at < y->numel && is_ordinary(tgi_read(grad, y->dtype, at))) at++;
  if (!y->op->elementwise || at == y->numel) return NULL;
  const uint32_t mark = r->tape->count;
  const node *slope = tgi_record_slope(r->tape, y, input);
  if (slope && slope->numel != y->numel)
    slope = node_of(r->tape, tg_broadcast_to(handle_of(r->tape, slope), *y->shape));
  double first[2] = {0};
  for (; slope && at < y->numel; at++) {
    const double a = tgi_read(grad, y->dtype, at), b = tgi_read(slope->data, slope->dtype, at);
    if ((a == 0 && !isfinite(b)) || (b == 0 && !isfinite(a))) {
      if (!count++) first[0] = a, first[1] = b;
    }
  }
  tgi_truncate(r->tape, mark);
  if (!count || !in_words) return count ? "" : NULL;
  const char *where =
      y->numel == 1 ? "" : tgi_say(r->words, " in %" PRId64 " of %" PRId64 " elements", count, y->numel);
  return tgi_say(r->words, "zero rule: %s * %s is taken as 0%s", tgi_say_number(r->words, first[0]),
                 tgi_say_number(r->words, first[1]), where);
}

static void note_hidden_zero_rule(narrator *r, const node *y, int input, const void *grad) {
  const bool named = r->hidden_zero_rules < MOST_NAMED_IN_FOLD;
  const char *note = zero_rule_note(r, y, input, grad, named);
  if (note && named) {
    const vocabulary *v = &r->outline.vocabulary;
    r->story->fold_note =
        tgi_say(r->words, "%s%sat %s = %s, %s", r->hidden_zero_rules ? r->story->fold_note : "",
                r->hidden_zero_rules ? "\n" : "", v->name_of(v->context, y), tgi_value_formula(v, y), note);
  }
  r->hidden_zero_rules += note != NULL;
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
    if (slope) text = tgi_say_tensor(r->words, slope->data, slope->dtype, slope->shape);
    tgi_truncate(r->tape, mark);
  } else if (y->numel == 1 && y->in[input]->numel == 1 && y->input_count <= 3) {
    void *one = new_ones(r->tape, y);
    gradient *slopes = run_closure(r->tape, y, one, NULL);
    if (!failed(r->tape)) text = say_gradient(r, y->in[input], slopes[input].data);
    free_gradients(r->tape, slopes, y->input_count);
    tgi_pool_give(r->tape, one);
  }
  return text;
}

static void describe(const narrator *r, const entry *from, int input, const void *grad, contribution *c) {
  const node *y = from->node, *x = y->in[input];
  const vocabulary *v = &r->outline.vocabulary;
  const char *slope = y->op->elementwise ? tgi_slope_formula(v, y, input, true) : NULL;
  c->formula = slope ? tgi_say(r->words, "%s * %s", from->adjoint_name, slope)
                     : tgi_gradient_formula(v, y, input, from->adjoint_name);
  c->slope = y->numel <= MOST_ELEMENTS_IN_FULL ? say_slope(r, y, input) : NULL;
  if (c->slope) c->factors = tgi_say(r->words, *c->slope == '-' ? "%s * (%s)" : "%s * %s", from->adjoint, c->slope);
  c->note = zero_rule_note(r, y, input, grad, true);
  c->used_zero_rule = c->note != NULL;
  if (slope && x->numel != y->numel) {
    c->formula = tgi_say(r->words, "sum(%s)", c->formula);
    if (c->factors) c->factors = tgi_say(r->words, "sum(%s)", c->factors);
    c->note = tgi_say(r->words, "%s%sbroadcast: %s was repeated from shape %s to %s, so its copies' shares are summed",
                      c->note ? c->note : "", c->note ? "\n" : "", v->name_of(v->context, x), SHAPE_TEXT(x->shape),
                      SHAPE_TEXT(y->shape));
  }
}

// ---- The sweep ----

// Puts a buffer that run_closure filled back in the table. Returns whether it holds more than this one share.
static bool hand_back(const narrator *r, const node *x, gradient *from) {
  void **adjoint = &r->adjoints[x->index];
  if (*adjoint) {
    tgi_store(r->tape, real_type(x->dtype), *adjoint, from->data, x->numel, true);
    return true;
  }
  *adjoint = from->data;
  from->data = NULL;
  return from->add;
}

static void step(narrator *r, const node *y, const void *grad) {
  const outline *o = &r->outline;
  const place *at = &o->places[y->index];
  const bool shown = at->entry >= 0;
  gradient *shares = shown ? run_closure(r->tape, y, grad, NULL) : NULL;
  gradient *sums = run_closure(r->tape, y, grad, r->adjoints);
  for (int i = 0, next_edge = at->first_edge; i < y->input_count && !failed(r->tape); i++) {
    const node *x = y->in[i];
    const int edge_index = shown && tgi_is_listed(o, y, i) ? next_edge++ : -1;
    if (!x->needs_grad) continue;
    const bool added = hand_back(r, x, &sums[i]);
    if (edge_index >= 0) {
      const char *target = tgi_adjoint_name(r->words, o->vocabulary.name_of(o->vocabulary.context, x));
      contribution *c = add_contribution(r->story, edge_index, target);
      describe(r, &r->story->entries[at->entry], i, grad, c);
      c->share = say_gradient(r, x, shares[i].data);
      if (added) c->total = say_gradient(r, x, r->adjoints[x->index]);
      if (i + 1 == MOST_LISTED_INPUTS && i + 1 < y->input_count) {
        c->note = tgi_say(r->words, "%d more inputs are not listed", y->input_count - MOST_LISTED_INPUTS);
      }
    } else if (!shown) {
      note_hidden_zero_rule(r, y, i, grad);
      if (o->places[x->index].fold_edge >= 0) r->fold_counts[o->places[x->index].fold_edge]++;
    }
  }
  free_gradients(r->tape, sums, y->input_count);
  free_gradients(r->tape, shares, y->input_count);
}

// Tells in one line for each shown node what the folded operations gave it.
static void leave_fold(narrator *r) {
  story *s = r->story;
  for (int i = s->edge_count - 1; i >= 0; i--) {
    if (!r->fold_counts[i]) continue;
    const entry *to = &s->entries[s->edges[i].from];
    contribution *c = add_contribution(s, i, to->adjoint_name);
    c->formula =
        tgi_say(r->words, "%" PRId64 " folded contribution%s", r->fold_counts[i], r->fold_counts[i] > 1 ? "s" : "");
    c->total = say_gradient(r, to->node, r->adjoints[to->node->index]);
  }
  if (r->hidden_zero_rules > MOST_NAMED_IN_FOLD) {
    s->fold_note = tgi_say(r->words, "%s\nand the zero rule at %" PRId64 " more folded contributions", s->fold_note,
                           r->hidden_zero_rules - MOST_NAMED_IN_FOLD);
  }
}

static void narrate(narrator *r, const node *y) {
  const route to_every_variable = {.first = 1, .last = y->index};
  r->adjoints = tgi_pool_take_zeroed(r->tape, (int64_t)y->index + 1, sizeof(void *));
  r->fold_counts = tgi_pool_take_zeroed(r->tape, r->story->edge_count, sizeof(int64_t));
  if (r->adjoints) r->adjoints[y->index] = new_ones(r->tape, y);
  for (uint32_t index = y->index; r->adjoints && index > 0; index--) {
    const node *n = node_at(r->tape, index);
    const int shown = r->outline.places[index].entry;
    const void *grad = failed(r->tape) ? NULL : r->adjoints[index];
    if (grad && shown >= 0) r->story->entries[shown].adjoint = say_gradient(r, n, grad);
    if (grad && tgi_leads_on(&to_every_variable, n)) step(r, n, grad);
    if (index == r->outline.first_folded && !failed(r->tape)) leave_fold(r);
    tgi_pool_give(r->tape, r->adjoints[index]);
  }
  tgi_pool_give(r->tape, r->fold_counts);
  tgi_pool_give(r->tape, r->adjoints);
}

bool tgi_tell_story(tg_tape *tape, const node *y, story *s) {
  *s = (story){.words = {tape}};
  narrator r = {.story = s, .words = &s->words, .tape = tape};
  if (tgi_outline(s, y, &r.outline)) {
    const char *name = s->entries[s->entry_count - 1].name;
    s->seed_note = tgi_say(r.words,
                           !y->needs_grad  ? "no gradient reaches a variable from %s, so there is nothing to sweep"
                           : y->numel == 1 ? "dv is the derivative of %s with respect to v"
                                           : "dv is the derivative of sum(%s) with respect to v",
                           name);
    if (y->needs_grad) narrate(&r, y);
  }
  tgi_pool_give(tape, r.outline.places);
  return !failed(tape);
}

void tgi_free_story(story *s) {
  tgi_pool_give(s->words.tape, s->contributions);
  tgi_pool_give(s->words.tape, s->edges);
  tgi_pool_give(s->words.tape, s->entries);
  tgi_free_words(&s->words);
}
