// A function is checked twice: its operations one at a time, which names a faulty one, and then from end to end.
#include <math.h>
#include <string.h>

#include "grad/check_graph.h"
#include "grad/check_search.h"

enum { DEPENDS = 1, DEPENDS_UNSEEN = 2 };

static bool is_exempt(const node *n) { return n->op->surrogate || (!n->op->replay && !strcmp(n->op->name, "detach")); }

static bool holds_exempt(tg_tape *tape, const node *whole) {
  const uint32_t start = tape->count, end = tgi_open_block(tape, whole) ? tape->count : start;
  bool found = false;
  for (uint32_t index = start; index < end && !found; index++) {
    const node *n = node_at(tape, index);
    found = n->op && (is_exempt(n) || (n->op->is_block && holds_exempt(tape, n)));
  }
  tgi_truncate(tape, start);
  return found;
}

// Whether y depends on x through tg_detach or a surrogate, so that its gradient is not meant to be its derivative.
static bool passes_exempt(tg_tape *tape, const node *x, const node *y) {
  uint8_t *state = y->index < x->index ? NULL : tgi_working_room(tape, y->index - x->index + 1, sizeof *state);
  if (!state) return false;
  state[0] = DEPENDS;
  for (uint32_t index = x->index + 1; index <= y->index; index++) {
    const node *n = node_at(tape, index);
    uint8_t *own = &state[index - x->index];
    for (int i = 0; i < n->input_count && is_float(n->dtype); i++) {
      if (n->in[i]->index >= x->index) *own |= state[n->in[i]->index - x->index];
    }
    if (*own && (is_exempt(n) || (n->op->is_block && n->needs_grad && holds_exempt(tape, n)))) *own |= DEPENDS_UNSEEN;
  }
  return state[y->index - x->index] & DEPENDS_UNSEEN;
}

// A check within a check, with findings of its own.
static check inner_check(const check *c) {
  return (check){c->tape, c->options, {.verdict = TG_CHECK_PASSED}, c->draws, .before = c->before};
}

// Whether the input passes once all the inputs are moved off the exact values that they have.
static bool passes_nearby(const subject *s, int input) {
  const subject *root = root_of(s);
  check nearby = inner_check(s->check);
  tg_tape *tape = nearby.tape;
  for (int i = 0; i < root->count; i++) {
    const node *x = given_input(root, i);
    root->moved[i] = root->given[i];
    double *values = x->needs_grad ? tgi_working_room(tape, x->numel, sizeof *values) : NULL;
    if (!values) continue;
    tgi_draw_signed(&nearby, values, x->numel, fmax(0x1p-8, 4 * tgi_limits_of(x->dtype).epsilon));
    for (int64_t k = 0; k < x->numel; k++) {
      const double value = tgi_read(x->data, x->dtype, k);
      values[k] = value == 0 ? fabs(values[k]) : value * (1 + values[k]);
    }
    root->moved[i] = tgi_from_doubles(tape, x->dtype, x->shape, values);
  }
  subject orders[HIGHEST_ORDER];
  bool made = tgi_function_subject(orders, &nearby, root->function, root->moved, root->count, root->captured);
  for (int i = 1; i < s->order && made; i++) made = tgi_higher_subject(&orders[i], &orders[i - 1]);
  if (made) tgi_check_input(&orders[s->order - 1], input);
  tgi_forgive(tape);
  return made && goes_on(&nearby) && nearby.report.checked;
}

// The function is wrong from end to end, though `parts` found each of its operations right.
static void explain_or_excuse(const subject *s, int input, const check *parts, const tg_check_report *before) {
  check *c = s->check;
  const subject *root = root_of(s);
  const tg_check_report fault = c->report;
  c->report = *before;
  if (input < root->count && passes_exempt(c->tape, given_input(root, input), node_at(c->tape, root->seen.index))) {
    SAY_ONCE(c->note, "input %d passes through tg_detach or a surrogate, so only its operations were checked", input);
    c->exempt += !parts->report.checked || parts->exempt;
    if (parts->report.checked) c->report.checked += given_input(root, input)->numel;
  } else if ((parts->report.kinks || parts->saw_non_finite) && passes_nearby(s, input)) {
    SAY_ONCE(c->doubt,
             "input %d at %s: got %.4g where the function's slope is %.4g, because operations inside it are at a kink "
             "or a domain's edge; it is right nearby",
             input, SHAPE_TEXT(&fault.position), fault.analytic, fault.numeric);
    c->report.kinks += fault.failed;
  } else {
    c->report = fault;
    APPEND(c->report.message,
           "; each operation is right alone, so the result may depend on this input in a way that the tape never saw, "
           "such as through tg_item or tg_data");
  }
}

static void check_end_to_end(const subject *s, const check *parts) {
  check *c = s->check;
  for (int i = 0; i < s->count && goes_on(c); i++) {
    const tg_check_report before = c->report;
    tgi_check_input(s, i);
    if (c->report.verdict == TG_CHECK_FAILED) explain_or_excuse(s, i, parts, &before);
  }
  subject higher;
  if (s->order < c->options.order && goes_on(c) && tgi_higher_subject(&higher, s)) check_end_to_end(&higher, parts);
}

tg_check_report tg_check_function(tg_function f, const tg_tensor *inputs, int count, const void *captured,
                                  tg_check_options options) {
  tg_tape *tape = inputs ? tape_among(inputs, count) : NULL;
  ENTER(tape);
  check c;
  subject s;
  if (!tgi_begin_check(&c, tape, options)) return tgi_end_check(&c);
  if (!f) tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  if (!f || !tgi_function_subject(&s, &c, f, inputs, count, captured)) return tgi_end_check(&c);

  const node *y = node_at(tape, s.seen.index);
  check parts = inner_check(&c);
  tgi_check_graph(&parts, y, c.before.count);
  tgi_forgive(tape);
  if (parts.report.verdict == TG_CHECK_FAILED) return tgi_end_check(&parts);
  if (parts.saw_non_finite) tgi_note_zero_rule(&c, y, c.before.count);
  check_end_to_end(&s, &parts);
  return tgi_end_check(&c);
}
