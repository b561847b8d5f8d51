// The checker's own check: each registered closure is corrupted in turn, inside a model, and must be caught and named.
#include "grad/recorded.h"
#include "ops/core/run.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(mutation);

typedef enum { SIGN, SLIGHTLY_LARGE, ZERO, UPSTREAM_IGNORED, LAST_ELEMENT, FAULT_COUNT } fault;
static const char *const DIAGNOSES[FAULT_COUNT] = {"the wrong sign", "1.001 times too large", "gradient is missing",
                                                   "upstream gradient is ignored", "1 of "};

// A copy of a descriptor, with one fault in the gradient of one input.
typedef struct {
  operation op;
  const operation *original;
  fault kind;
  int input;
} mutant;

static double factor_at(const mutant *m, int64_t k, int64_t count) {
  if (m->kind == LAST_ELEMENT) return k == count - 1 ? 1.001 : 1;
  return m->kind == SIGN ? -1 : m->kind == SLIGHTLY_LARGE ? 1.001 : m->kind != ZERO;
}

static void faulty_closure(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const mutant *m = (const mutant *)y->op;
  const node *x = y->in[m->input];
  const tg_dtype dtype = real_type(x->dtype);
  node healthy = *y;
  healthy.op = m->original;
  gradient *some = calloc((size_t)y->input_count, sizeof *some);
  void *right = calloc((size_t)numel_of(x) + 1, sizeof(double)),
       *ones = calloc((size_t)numel_of(y) + 1, sizeof(double));
  tgi_fill(ones, real_type(y->dtype), numel_of(y), 1);
  some[m->input].data = right;
  m->original->backward(tape, &healthy, m->kind == UPSTREAM_IGNORED ? ones : grad, some);
  bool others = false;
  for (int i = 0; i < y->input_count; i++) {
    some[i] = i == m->input ? (gradient){0} : into[i];
    others |= some[i].data != NULL;
  }
  if (others) m->original->backward(tape, &healthy, grad, some);
  const gradient own = into[m->input];
  for (int64_t k = 0; own.data && k < numel_of(x); k++) {
    const double earlier = own.add ? tgi_read(own.data, dtype, k) : 0;
    tgi_write(own.data, dtype, k, earlier + tgi_read(right, dtype, k) * factor_at(m, k, numel_of(x)));
  }
  free(ones);
  free(right);
  free(some);
}

static tg_tensor faulty_rule(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const mutant *m = (const mutant *)y->op;
  node healthy = *y;
  healthy.op = m->original;
  if (input == m->input && m->kind == UPSTREAM_IGNORED) grad = tg_full(tape, y->dtype, *shape_of(y), 1);
  bool wanted[MAX_CASE_INPUTS] = {false};
  tg_tensor results[MAX_CASE_INPUTS];
  wanted[input] = true;
  if (!tgi_recorded_step(tape, &healthy, grad, wanted, results)) return invalid(tape);
  if (input != m->input || is_none(results[input])) return results[input];
  const node *x = y->in[input], *factors = tgi_new_constant(tape, x->dtype, shape_of(x));
  for (int64_t k = 0; k < numel_of(x); k++) tgi_write(data_of(factors), x->dtype, k, factor_at(m, k, numel_of(x)));
  return tg_mul(results[input], handle_of(tape, factors));
}

// The case's function, between two small layers.
static tg_tensor model(const sample *s, uint32_t *first, uint32_t *end) {
  tg_tensor in[MAX_CASE_INPUTS];
  make_inputs(t, s, TG_F32, in);
  const tg_tensor gain = tg_variable(t, TG_F32, TG_NO_DIMS, &(float){1});
  for (int i = 0; i < s->count; i++) in[i] = s->of->inputs[i].kind == FLOATS ? tg_mul(in[i], gain) : in[i];
  *first = node_count();
  const tg_tensor y = run_case(t, s->of, in);
  *end = node_count();
  return tg_sum(tg_sin(tg_mul(y, tg_uniform(t, TG_F32, tg_shape(y), 0.5, 1))));
}

// The gradient that reaches x, from the fast sweep or the recorded one. Under the trap, the fast one reaches even a
// small elementwise rule through its closure.
static tg_tensor gradient_at(tg_tensor loss, const node *x, bool recorded) {
  tg_tape_set_recording(t, recorded);
  tg_tape_trap_non_finite(t, !recorded);
  const tg_tensor result = tg_derivative(loss, handle_of(t, x));
  tg_tape_trap_non_finite(t, false);
  tg_tape_set_recording(t, true);
  return result;
}

static int caught, harmless;

static void try_mutant(tg_tensor loss, node *y, int input, fault kind, bool recorded) {
  mutant m = {*y->op, y->op, kind, input};
  if (recorded) m.op.recorded = faulty_rule;
  if (!recorded) m.op.backward = faulty_closure;
  const tg_mark start = tg_tape_mark(t);
  const tg_tensor right = gradient_at(loss, y->in[input], recorded);
  y->op = &m.op;
  const bool changes = *compare_tensors(gradient_at(loss, y->in[input], recorded), right, 0) != '\0';
  const tg_check_report r = tg_check_tape(loss, (tg_check_options){0});
  y->op = m.original;
  tg_tape_rewind(t, start);
  harmless += !changes;
  if (!changes) return;
  char place[96];
  snprintf(place, sizeof place, "%s (node %u", m.op.name, y->index);
  const bool is_named = r.verdict == TG_CHECK_FAILED && strcmp(r.op, m.op.name) == 0 && r.input == input &&
                        strstr(r.message, place) && !strstr(r.message, "recorded rule") == !recorded;
  caught += is_named;
  // A normalisation's gradient is zero for an upstream gradient of ones.
  const bool is_diagnosed =
      strstr(r.message, DIAGNOSES[kind]) || (kind == UPSTREAM_IGNORED && strstr(r.message, DIAGNOSES[ZERO]));
  cr_expect(is_named && is_diagnosed, "%s, input %d, %s, \"%s\": %s: %s", m.op.name, input,
            recorded ? "recorded" : "fast", DIAGNOSES[kind], tg_verdict_name(r.verdict), r.message);
}

static int registry_entry(const operation *op) {
  int entry = 0;
  while (tgi_operation_at(entry) != op) entry++;
  return entry;
}

// A faulty element at a kink is rightly let off, so samples of whole numbers are left for last.
static bool has_ties(const op_case *c) {
  for (int i = 0; i < MAX_CASE_INPUTS; i++) {
    if (c->inputs[i].whole && c->inputs[i].kind == FLOATS) return true;
  }
  return false;
}

static void mutate_every_closure(bool recorded) {
  unsigned *mutated = calloc((size_t)tgi_operation_count(), sizeof *mutated);  // bit i: input i
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < 2 * case_count(); i++) {
    if (has_ties(case_at(i % case_count())) != (i >= case_count())) continue;
    const sample s = draw_sample(t, case_at(i % case_count()), 4);
    uint32_t first, end;
    const tg_tensor loss = model(&s, &first, &end);
    for (uint32_t index = first; index < end && node_of(t, loss)->needs_grad; index++) {
      node *y = node_at(t, index);
      for (int input = 0; y->op && y->needs_grad && input < y->input_count; input++) {
        unsigned *done = &mutated[registry_entry(y->op)];
        if (!y->in[input]->needs_grad || has_bit(*done, input)) continue;
        *done |= 1U << input;
        for (fault kind = 0; kind < FAULT_COUNT; kind++) try_mutant(loss, y, input, kind, recorded);
      }
    }
    tg_tape_rewind(t, start);
  }
  int operations = 0;
  for (int entry = 0; entry < tgi_operation_count() && !getenv("CASE"); entry++) {
    cr_expect(mutated[entry] || !tgi_operation_at(entry)->backward, "%s was not mutated",
              tgi_operation_at(entry)->name);
    operations += mutated[entry] != 0;
  }
  free(mutated);
  printf("%d mutants of %d %s caught and named; %d changed no gradient\n", caught, operations,
         recorded ? "recorded rules" : "fast closures", harmless);
  cr_expect_gt(caught, 10 * harmless);
}

Test(mutation, every_faulty_fast_closure_is_caught_and_named) { mutate_every_closure(false); }
Test(mutation, every_faulty_recorded_rule_is_caught_and_named) { mutate_every_closure(true); }
