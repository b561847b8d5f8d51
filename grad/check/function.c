// A function is checked twice: its operations one at a time, which names a faulty one, and then from end to end.
#include "engine/variable.h"
#include "engine/walk.h"
#include "grad/check/dependence.h"
#include "grad/check/graph.h"
#include "grad/check/search.h"

// The function is wrong from end to end, though `parts` found each of its operations right.
static void explain_or_excuse(const subject *s, int input, const check *parts, const tg_check_report *before) {
  check *c = s->check;
  const subject *root = root_of(s);
  const dependence found = input < root->count ? tgi_trace_dependence(root, input) : RECORDED_IN_FULL;
  if (found == NOT_RECORDED) {
    APPEND(c->report.message,
           "; each operation is right alone, but the result also depends on this input in a way that the tape never "
           "saw, such as through tg_item or tg_data, or with recording off");
    return;
  }
  const tg_check_report fault = c->report;
  c->report = *before;
  if (found == PASSES_EXEMPT) {
    SAY_ONCE(c->note, "input %d passes through tg_detach or a surrogate, so only its operations were checked", input);
    c->exempt += !parts->report.checked || parts->exempt;
    if (parts->report.checked) c->report.checked += numel_of(given_input(root, input));
  } else {
    SAY_ONCE(c->doubt,
             "each operation is right alone, but input %d at %s gets %.4g where the function's slope is %.4g: %s",
             input, SHAPE_TEXT(&fault.position), fault.analytic, fault.numeric,
             parts->report.kinks || parts->saw_non_finite ? "kinks or domain edges inside it may not cancel"
                                                          : "it may branch right there, or magnify its rounding");
    c->report.kinks += fault.failed;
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

static void check_function(check *c, tg_function f, const tg_tensor *inputs, int count, const void *captured) {
  subject s;
  if (!tgi_function_subject(&s, c, f, inputs, count, captured)) return;
  const node *y = node_at(c->tape, s.seen.index);
  check parts = *c;  // with findings of its own
  tgi_check_graph(&parts, y, c->before.count);
  tgi_forgive(c->tape);
  if (parts.report.verdict == TG_CHECK_FAILED) {
    *c = parts;
    return;
  }
  check_end_to_end(&s, &parts);
}

// ---- f may call tg_backward or tg_zero_grad, so it is given copies of the variables' sums ----

// Returns the variables' records as they were, newest first. Null if there was no room, with nothing changed.
static const variable *lend_copies_of_sums(tg_tape *tape) {
  int64_t count = 0;
  for (const variable *each = tape->variables; each; each = each->older) count++;
  variable *const originals = tgi_working_room(tape, count, sizeof *originals), *next = originals;
  for (variable *each = tape->variables; next && each; each = each->older) {
    *next++ = *each;
    if (!each->grad) continue;
    const tg_dtype dtype = real_type(each->node->dtype);
    void *copy = tgi_pool_take(tape, numel_of(each->node), size_of(dtype));
    if (copy) tgi_store(tape, dtype, copy, each->grad, numel_of(each->node), false);
    each->grad = copy;
  }
  return originals;
}

static void restore_sums(tg_tape *tape, variable *newest, const variable *originals) {
  for (variable *each = newest; originals && each; each = each->older, originals++) {
    tgi_clear_grad(tape, each);
    each->grad = originals->grad;
    each->own_grad = originals->own_grad;
  }
}

tg_check_report tg_check_function(tg_function f, const tg_tensor *inputs, int count, const void *captured,
                                  tg_check_options options) {
  tg_tape *tape = inputs ? tape_among(inputs, count) : NULL;
  ENTER(tape);
  check c;
  if (!tgi_begin_check(&c, tape, options) || !tape) return tgi_end_check(&c);
  if (!f) tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  variable *newest = tape->variables;
  const variable *originals = lend_copies_of_sums(tape);
  if (!failed(tape)) check_function(&c, f, inputs, count, captured);
  restore_sums(tape, newest, originals);
  return tgi_end_check(&c);
}
