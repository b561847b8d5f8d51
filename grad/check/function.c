// A function is checked twice: its operations one at a time, which names a faulty one, and then from end to end.
#include "engine/variable.h"
#include "engine/walk.h"
#include "grad/check/dependence.h"
#include "grad/check/graph.h"
#include "grad/check/search.h"

static dependence trace_inputs(const subject *function, input_range range) {
  range.end = (int)smaller(range.end, function->count);  // past those are upstream gradients
  return range.first < range.end ? tgi_trace_dependence(function, range) : RECORDED_IN_FULL;
}

// The function is wrong from end to end, though `parts` found each of its operations right.
static void explain_or_excuse(const subject *s, input_range range, tg_check_report *found, const check *parts) {
  check *c = s->check;
  const dependence traced = trace_inputs(root_of(s), range);
  if (traced == NOT_RECORDED) {
    APPEND(found->message,
           "; each operation is right alone, but the result also depends on this input in a way that the tape never "
           "saw, such as through tg_item or tg_data, or with recording off");
    return;
  }
  const tg_check_report fault = *found;
  *found = (tg_check_report){TG_CHECK_PASSED};
  if (traced == PASSES_EXEMPT) {
    SAY_ONCE(c->note, "input %d passes through tg_detach or a surrogate, so only its operations were checked",
             fault.input);
    c->exempt += !parts->report.checked || parts->exempt;
    if (parts->report.checked) found->checked = tgi_read_inputs(s, range, NULL);
    if (parts->report.unresolved) SAY_ONCE(c->doubt, "%s", parts->doubt);
    c->report.unresolved = larger(c->report.unresolved, parts->report.unresolved);
  } else {
    SAY_ONCE(c->doubt,
             "each operation is right alone, but input %d at %s gets %.4g where the function's slope is %.4g: %s",
             fault.input, SHAPE_TEXT(&fault.position), fault.analytic, fault.numeric,
             parts->report.kinks || parts->saw_non_finite ? "kinks or domain edges inside it may not cancel"
                                                          : "it may branch right there, or magnify its rounding");
    found->kinks = fault.failed;
  }
}

static void review(const subject *s, input_range range, tg_check_report *found, const void *context) {
  const check *parts = context;
  if (found->verdict == TG_CHECK_FAILED) {
    explain_or_excuse(s, range, found, parts);
  } else if (found->unresolved && !parts->doubt[0] && parts->report.checked &&
             trace_inputs(root_of(s), range) != NOT_RECORDED) {
    // By the chain rule, what is resolved in each operation is resolved, if the tape holds the whole function.
    *found = (tg_check_report){TG_CHECK_PASSED, .checked = found->checked + found->unresolved, .kinks = found->kinks,
                               .resolution = fmax(found->resolution, parts->report.resolution)};
  }
}

static void check_function(check *c, tg_function f, const tg_tensor *inputs, int count, const void *captured) {
  subject s;
  if (!tgi_function_subject(&s, c, f, inputs, count, captured)) return;
  const node *y = node_at(c->tape, s.seen.index);
  check parts = *c;  // with findings of its own
  tgi_check_graph(&parts, y, c->before.count);
  if (tgi_forgive(c->tape)) SAY_ONCE(parts.doubt, "some of its operations could not be checked alone");
  if (parts.fault_count) {
    *c = parts;
    return;
  }
  tgi_check_subject(&s, &(reviewer){review, &parts});
}

// ---- f may call tg_backward or tg_zero_grad, so it is given copies of the variables' sums ----

// Returns the variables' records as they were, newest first. Null if there was no room, with nothing changed.
static const variable *lend_copies_of_sums(tg_tape *tape) {
  int64_t count = 0;
  for (variable *each = tape->variables; each; each = each->older, count++) tgi_whole_sum(tape, each);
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

typedef struct {
  tg_tape *tape;
  variable *newest;
  const variable *originals;
} lent_sums;

static void restore_sums(const lent_sums *lent) {
  const variable *original = lent->originals;
  for (variable *each = lent->newest; original && each; each = each->older, original++) {
    tgi_clear_grad(lent->tape, each);
    each->grad = original->grad;
    each->own_grad = original->own_grad;
  }
}

tg_check_report tg_check_function(tg_function f, const tg_tensor *inputs, int count, const void *captured,
                                  tg_check_options options) {
  tg_tape *tape = inputs ? tape_among(inputs, count) : NULL;
  ENTER_UNTRACED(tape);
  NEW_CHECK(c);
  if (!tgi_begin_check(&c, tape, options) || !tape) return tgi_end_check(&c);
  if (!f) tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  AT_EXIT(restore_sums) lent_sums lent = {tape, tape->variables};
  lent.originals = lend_copies_of_sums(tape);
  if (!failed(tape)) check_function(&c, f, inputs, count, captured);
  return tgi_end_check(&c);
}
