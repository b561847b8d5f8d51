#include "grad/explain/conclusions.h"

#include <math.h>

#include "engine/walk.h"
#include "grad/explain/notes.h"

static const char *const ORDINALS[MOST_ORDER + 1] = {"", "first", "second", "third", "fourth", "fifth", "sixth"};
static const char *const HEADINGS[MOST_ORDER + 1] = {"No derivative",     "Gradient",           "Second derivatives",
                                                     "Third derivatives", "Fourth derivatives", "Fifth derivatives",
                                                     "Sixth derivatives"};
static const char *const TIMES[MOST_ORDER + 1] = {"",           "once",       "twice",    "three times",
                                                  "four times", "five times", "six times"};

static int order_of(const study *of) { return of ? of->view.order : 1; }
static const entry *last_entry(const story *s) { return &s->entries[s->entry_count - 1]; }

// The function, or one of its derivatives by the view's input.
static const char *name_at_order(story *s, const study *of, int order) {
  return of ? tgi_say_derivative(&s->words, of, of->view.along, order, -1) : last_entry(s)->name;
}

// ---- The start ----

// Where the function has no value, nor have its derivatives, whatever number their formulas give.
static void find_problem(const outline *o, const study *of) {
  story *s = o->story;
  words *w = &s->words;
  for (int k = 0; k < order_of(of) && !s->problem; k++) {
    const breakdown found = tgi_find_breakdown(w, of ? node_at(w->tape, of->orders[k].index) : last_entry(s)->node);
    if (!found.origin) continue;
    s->problem = tgi_say(w, "%s is %s at %s, so it has no derivative there: %s.", name_at_order(s, of, k),
                         found.is_nan ? "undefined" : "undefined or too large", s->point ? s->point : "this point",
                         found.reason);
    const int shown = found.origin->index <= o->last_node ? o->places[found.origin->index].entry : -1;
    if (shown < 0 || !found.origin->op) continue;
    entry *origin = &s->entries[shown];
    origin->note = tgi_say_lines(w, origin->note, found.reason);
    origin->warns = true;
  }
}

static const char *say_lead(story *s, const study *of) {
  words *w = &s->words;
  const int order = of->view.order, along = of->view.along;
  const char *x = tgi_say_input(w, of, along);
  const char *lead = tgi_say(w, "This tape computes %s, the %s derivative by %s, so its sweep gives %s derivatives.",
                             name_at_order(s, of, order - 1), ORDINALS[order - 1], x, ORDINALS[order]);
  if (tg_numel(of->inputs[along]) == 1) return lead;
  return tgi_say(w, "%s\nΣ: a derivative is summed over the elements of %s before the next is taken.", lead, x);
}

void tgi_introduce(const outline *o, const study *of) {
  story *s = o->story;
  words *w = &s->words;
  const node *y = last_entry(s)->node;
  const char *name = last_entry(s)->name;
  if (of) {
    s->title = of->view.title;
    s->point = tgi_say_point(w, of, -1);
    s->lead = order_of(of) > 1 ? say_lead(s, of) : NULL;
  }
  if (numel_of(y) != 1 && y->needs_grad) name = tgi_say(w, "sum(%s)", name);
  if (s->lead) name = tgi_say(w, "%s, which is %s,", name, name_at_order(s, of, order_of(of) - 1));
  s->seed_note = tgi_say(w,
                         y->needs_grad ? "dv is the derivative of %s with respect to v"
                         : s->lead     ? "%s is a constant here, so its derivatives are 0"
                                       : "no gradient reaches a variable from %s, so there is nothing to sweep",
                         name);
  find_problem(o, of);
  s->heading = HEADINGS[s->problem ? 0 : order_of(of)];
}

// ---- The end ----

static const char *say_zeros(words *w, const node *x) {
  SCOPED void *zeros = tgi_pool_take_zeroed(w->tape, numel_of(x), size_of(TG_F32));
  return zeros ? tgi_say_tensor(w, zeros, TG_F32, shape_of(x)) : "";
}

static const char *joined(words *w, const char *first, const char *second) {
  return first && second ? tgi_say(w, "%s; %s", first, second) : first ? first : second;
}

// What a higher derivative's label means.
static const char *say_meaning(words *w, const study *of, int input) {
  const int order = of->view.order, along = of->view.along;
  const char *x = tgi_say_input(w, of, along);
  if (input == along) return tgi_say(w, "the %s derivative: %s by %s", ORDINALS[order], TIMES[order], x);
  return tgi_say(w, "a mixed %s derivative: %s by %s, then by %s", ORDINALS[order], TIMES[order - 1], x,
                 tgi_say_input(w, of, input));
}

static const char *say_why_zero(const outline *o, const study *of, const node *x, const char *name) {
  words *w = &o->story->words;
  if (x->index <= o->last_node && o->places[x->index].number) return "no gradient reaches it";
  return tgi_say(w, "%s does not use %s", name_at_order(o->story, of, order_of(of) - 1), name);
}

static const char *say_if_not_finite(const node *x, const void *found) {
  const char *note = NULL;
  for (int64_t i = 0; i < numel_of(x); i++) {
    const double value = tgi_read(found, real_type(x->dtype), i);
    if (isnan(value)) return "nan means that the chain rule cannot tell: the derivative may exist or not";
    if (isinf(value)) note = "the slope has no finite value here";
  }
  return note;
}

// `input` is x's place among the study's inputs, or -1.
static void conclude_one(const outline *o, const study *of, const sweep *finished, const node *x, int input) {
  story *s = o->story;
  words *w = &s->words;
  const void *found = finished && x->index <= o->last_node ? adjoint_of(finished, x) : NULL;
  const char *name = input >= 0 ? tgi_say_input(w, of, input) : o->vocabulary.name_of(o->vocabulary.context, x);
  conclusion made = {tgi_adjoint_name(w, name),
                     found ? tgi_say_tensor(w, found, real_type(x->dtype), shape_of(x)) : say_zeros(w, x)};
  if (order_of(of) > 1 && input >= 0) {
    made.note = say_meaning(w, of, input);
    if (found) made.note = tgi_say(w, "%s; %s on the tape", made.note, made.label);
    made.label = tgi_say_derivative(w, of, of->view.along, of->view.order - 1, input);
  } else if (order_of(of) > 1) {
    made.note = tgi_say(w, "the derivative of %s by %s", name_at_order(s, of, of->view.order - 1), name);
  }
  if (s->problem) {
    made.note = found ? tgi_say(w, "the sweep gives %s, which is not a derivative", made.value) : NULL;
    made.value = "undefined";
  } else {
    made.note = joined(w, made.note, found ? say_if_not_finite(x, found) : say_why_zero(o, of, x, name));
  }
  s->conclusions[s->conclusion_count++] = made;
  if (of && input == of->view.along && numel_of(x) == 1) {
    s->x = tgi_sum_of_elements(x);
    s->y = s->problem ? NAN : tgi_sum_of_elements(last_entry(s)->node);
    s->slope = s->problem ? NAN : found ? tgi_read(found, real_type(x->dtype), 0) : 0;
  }
}

void tgi_conclude(const outline *o, const study *of, const sweep *finished) {
  story *s = o->story;
  const int inputs = of ? of->count : 0;
  s->conclusions = tgi_pool_take(s->words.tape, (int64_t)s->entry_count + inputs, sizeof *s->conclusions);
  if (!s->conclusions) return;
  for (int i = 0; i < inputs; i++) {
    const node *x = node_at(s->words.tape, of->inputs[i].index);
    if (is_float(x->dtype)) conclude_one(o, of, finished, x, i);
  }
  for (const entry *e = s->entries; e <= last_entry(s); e++) {
    bool is_input = false;
    for (int i = 0; e->node && i < inputs; i++) is_input |= of->inputs[i].index == e->node->index;
    if (e->node && e->kind == ENTRY_VARIABLE && !is_input) conclude_one(o, of, finished, e->node, -1);
  }
}

void tgi_add_own_derivatives(story *s, const study *of) {
  words *w = &s->words;
  s->own_derivatives = tgi_pool_take(w->tape, (int64_t)of->count * of->view.order, sizeof *s->own_derivatives);
  for (int i = 0; i < of->count && !failed(w->tape); i++) {
    TEMPORARY_NODES(w->tape);
    tg_tensor y = of->orders[0];
    for (int k = 1; k <= of->view.order && is_float(tg_dtype_of(of->inputs[i])); k++) {
      y = tgi_next_derivative(y, of->inputs[i]);
      const node *n = node_of(w->tape, y);
      if (!n) return;
      s->own_derivatives[s->own_derivative_count++] =
          (conclusion){tgi_say_derivative(w, of, i, k, -1), tgi_say_tensor(w, data_of(n), n->dtype, shape_of(n))};
    }
  }
}
