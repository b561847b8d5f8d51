// What engine/operation.h asks of an operation, for each node that a case or its first two derivatives record.
#include "grad/probe.h"
#include "grad/replay.h"
#include "ops/core/registry.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(contract);

enum { SAMPLES = 2, MOST_INPUTS = 16 };

static size_t bytes_of(const node *x) { return (size_t)numel_of(x) * size_of(x->dtype); }
static tg_tensor copy_of(const node *x) { return tg_constant(t, x->dtype, *shape_of(x), data_of(x)); }
static bool is_copy(tg_tensor copy, const node *x) { return memcmp(tg_data(copy), data_of(x), bytes_of(x)) == 0; }
static tg_tensor random_like(const node *x) { return tg_uniform(t, real_type(x->dtype), *shape_of(x), 0.5, 1); }

// The same few operations make up most derivatives, so only each one's first nodes there are checked.
static bool is_among_the_first(const operation *op) {
  static int seen[1024];
  int entry = 0;
  while (entry < tgi_operation_count() && tgi_operation_at(entry) != op) entry++;
  return seen[entry % 1024]++ < 30;
}

// `holds` is false if the node breaks the rule.
static void check_nodes(bool (*holds)(node *y), const char *complaint) {
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count() * SAMPLES; i++, tg_tape_rewind(t, start)) {
    const sample s = draw_sample(t, case_at(i / SAMPLES), i % SAMPLES);
    tg_tensor in[MAX_CASE_INPUTS];
    make_inputs(t, &s, i % SAMPLES ? TG_F64 : TG_F32, in);
    const uint32_t first = node_count();
    tg_tensor y = run_case(t, s.of, in);
    const uint32_t first_of_derivatives = node_count();
    for (int order = 0; order < 2 && node_of(t, y) && node_of(t, y)->needs_grad; order++) {
      const tg_tensor loss = tg_sum(tg_square(y));
      for (int k = 0; k < s.count; k++) {
        if (s.of->inputs[k].kind == FLOATS) y = tg_add(k ? tg_sum(y) : loss, tg_derivative(loss, in[k]));
      }
    }
    for (uint32_t index = first, end = node_count(); index < end; index++) {
      node *n = node_at(t, index);
      if (!n->op || n->op->has_effect || n->input_count > MOST_INPUTS) continue;
      if (index >= first_of_derivatives && !is_among_the_first(n->op)) continue;
      TEMPORARY_NODES(t);
      cr_expect(holds(n), "%s, in %s: %s", n->op->name, s.of->function, complaint);
    }
    cr_assert_eq(tg_tape_status(t), TG_OK, "%s: %s", s.of->function, tg_tape_error(t));
  }
}

static void run_closure(const node *y, tg_tensor grad, tg_tensor *shares) {
  bool wanted[MOST_INPUTS];
  for (int i = 0; i < y->input_count; i++) wanted[i] = y->in[i]->needs_grad;
  tgi_closure_step(t, y, grad, wanted, shares);
}

static bool gives_again(const node *y, tg_tensor grad, const tg_tensor *shares) {
  tg_tensor again[MOST_INPUTS];
  run_closure(y, grad, again);
  bool is_same = !failed(t);
  for (int i = 0; i < y->input_count && is_same; i++)
    is_same = is_none(shares[i]) || is_copy(shares[i], node_of(t, again[i]));
  return is_same;
}

static bool is_view(const node *y) {
  return y->input_count && (uintptr_t)data_of(y) - (uintptr_t)data_of(y->in[0]) < bytes_of(y->in[0]);
}

static bool repeats_itself(node *y) {
  if (!y->op->forward || is_view(y)) return true;
  const tg_tensor value = copy_of(y), grad = random_like(y);
  const tg_tensor capture = tg_constant(t, TG_U8, TG_DIMS(y->op->capture_size), capture_of(y));
  tg_tensor shares[MOST_INPUTS] = {0};
  if (y->needs_grad) run_closure(y, grad, shares);
  const uint32_t count = t->count;
  const uint64_t draws = t->random.counter;
  memset(data_of(y), 0xFF, bytes_of(y));
  y->op->forward(t, y);
  tgi_arena_rewind(&t->memory.scratch, 0);
  return t->count == count && t->random.counter == draws && is_copy(value, y) &&
         (!y->op->capture_size || memcmp(tg_data(capture), capture_of(y), y->op->capture_size) == 0) &&
         (!y->needs_grad || gives_again(y, grad, shares));
}

Test(contract, forward_can_run_again) { check_nodes(repeats_itself, "another result, or a side effect"); }

// A copy of x whose elements are NaN or -1.
static node *poisoned(const node *x) {
  node *copy = tgi_new_constant(t, x->dtype, shape_of(x));
  void *data = memset(data_of(copy), x->dtype == TG_BOOL ? 1 : 0xFF, bytes_of(x));
  node_body *body = copy->body;
  if (x->has_body) *body = *x->body;
  body->data = data;
  copy->op = x->op;
  copy->needs_grad = x->needs_grad;
  return copy;
}

static bool reads_what_it_names(node *y) {
  if (!y->needs_grad || y->op->elementwise) return true;
  const tg_tensor grad = random_like(y);
  tg_tensor shares[MOST_INPUTS];
  run_closure(y, grad, shares);
  node *in[MOST_INPUTS], blind = *y;
  for (int i = 0; i < y->input_count; i++)
    in[i] = has_bit(y->op->reads, i) || is_absent(y->in[i]) ? y->in[i] : poisoned(y->in[i]);
  blind.in = in;
  if (!(y->op->reads & RESULT)) blind.body = poisoned(y)->body;
  return gives_again(&blind, grad, shares);
}

Test(contract, a_closure_reads_only_what_it_names) {
  check_nodes(reads_what_it_names, "it reads more than `reads` says");
}

// grad/dependence.h takes a NaN that does not arrive as proof that nothing depends on the element.
static bool lets_nan_back(node *y) {
  if (!y->needs_grad) return true;
  const tg_tensor grad = random_like(y), some = tg_gt_scalar(grad, 0.8);
  tg_tensor numbers[MOST_INPUTS], nans[MOST_INPUTS];
  run_closure(y, kept_or(some, grad, 0), numbers);
  run_closure(y, kept_or(some, tg_mul_scalar(grad, NAN), 0), nans);
  for (int i = 0; i < y->input_count; i++) {
    if (!is_none(nans[i]) && tgi_is_any_set(but_not(numbers[i], tg_isnan(nans[i])))) return false;
  }
  return true;
}

Test(contract, a_closure_lets_nan_through_wherever_it_lets_numbers) { check_nodes(lets_nan_back, "it stops a NaN"); }

// grad/varying.h takes a result that stays, when some elements become NaN, not to depend on them.
static bool shows_nan(node *y) {
  if (!y->needs_grad || y->op->elementwise) return true;
  tg_tensor shares[MOST_INPUTS], in[MOST_INPUTS], some[MOST_INPUTS] = {0};
  run_closure(y, random_like(y), shares);
  for (int i = 0; i < y->input_count; i++) {
    in[i] = input_of(t, y, i);
    some[i] = is_none(shares[i]) ? TG_NONE : tg_logical_and(shares[i], tg_gt_scalar(random_like(y->in[i]), 0.9));
    if (!is_none(some[i])) in[i] = kept_or(tg_logical_not(some[i]), in[i], NAN);
  }
  const node *again = tgi_try(t, tgi_replay, y, in);
  if (!again) return true;
  const tg_tensor stays = tg_eq(handle_of(t, again), handle_of(t, y));
  run_closure(y, kept_or(stays, random_like(y), 0), shares);
  for (int i = 0; i < y->input_count; i++) {
    if (!is_none(some[i]) && tgi_is_any_set(tg_logical_and(some[i], shares[i]))) return false;
  }
  return true;
}

Test(contract, a_result_shows_nan_in_an_element_that_it_depends_on) { check_nodes(shows_nan, "it hides a NaN"); }
