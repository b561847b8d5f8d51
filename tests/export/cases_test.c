// Exported C equals the library for every operation that is not listed as refused, in value and in gradient.
#include "ops/core/registry.h"
#include "tests/export/exported.h"
#include "tests/ops/cases/case.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(export_cases);

// Factorisations, as docs/exporting.md says.
static const char *const REFUSED[] = {"cholesky",  "solve", "solve_triangular", "det", "logabsdet",
                                      "cofactors", "eigh",  "eigenvectors"};

static bool is_listed(const char *name, size_t length) {
  for (size_t i = 0; i < sizeof REFUSED / sizeof *REFUSED; i++) {
    if (strlen(REFUSED[i]) == length && strncmp(REFUSED[i], name, length) == 0) return true;
  }
  return false;
}

Test(export_cases, every_operation_has_c_or_a_definition_or_is_listed) {
  for (int i = 0; i < tgi_operation_count(); i++) {
    const operation *op = tgi_operation_at(i);
    const bool only_copies = !op->forward || op->read_window || op->written_window || strcmp(op->name, "cast") == 0;
    const bool is_exported = op->write_c || op->definition || op->elementwise || only_copies;
    cr_expect_neq(is_exported, is_listed(op->name, strlen(op->name)), "%s", op->name);
  }
}

// Several cases share an export, since the compiler is slow to start.
enum { TOGETHER = 16, OUTPUTS_OF_ONE = 1 + MAX_CASE_INPUTS };

typedef struct {
  tg_dtype dtype;
  int order, count;
  sample samples[TOGETHER];
  tg_tensor inputs[TOGETHER * MAX_CASE_INPUTS];
} batch;

static void run_batch(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  const batch *b = context;
  for (ptrdiff_t i = 0; i < b->count; i++)
    case_and_gradients(t, &b->samples[i], b->order, inputs + i * MAX_CASE_INPUTS, outputs + i * OUTPUTS_OF_ONE, NULL);
}

static void add_case(batch *b, const op_case *of, uint64_t seed) {
  const sample *s = &b->samples[b->count];
  tg_tensor *inputs = &b->inputs[(ptrdiff_t)b->count * MAX_CASE_INPUTS], outputs[OUTPUTS_OF_ONE] = {0};
  b->samples[b->count] = draw_sample(t, of, seed);
  memset(inputs, 0, MAX_CASE_INPUTS * sizeof *inputs);
  make_inputs(t, s, is_float(b->dtype) ? b->dtype : TG_F32, inputs);
  for (int i = 0; i < s->count && !is_float(b->dtype); i++) {
    if (is_float_input(&of->inputs[i])) inputs[i] = tg_cast(tg_mul_scalar(inputs[i], 3), b->dtype);
  }
  const uint32_t first = node_count();
  case_and_gradients(t, s, b->order, inputs, outputs, NULL);
  bool is_refused = !is_float(b->dtype) && tg_tape_status(t) != TG_OK;  // it takes no integers, or not these
  if (is_refused) tg_tape_clear_error(t);
  for (uint32_t index = first; index < node_count(); index++) {
    const operation *op = node_at(t, index)->op;
    is_refused |= op && is_listed(op->name, strlen(op->name));
  }
  b->count += !is_refused;
}

static void compare_batch(batch *b, double tolerance) {
  tg_tensor got[TOGETHER * OUTPUTS_OF_ONE], expected[TOGETHER * OUTPUTS_OF_ONE] = {0};
  const int input_count = b->count * MAX_CASE_INPUTS, output_count = b->count * OUTPUTS_OF_ONE;
  const char *last = b->samples[b->count - 1].of->function;
  tg_program *program = tg_compile(t, run_batch, input_count, output_count, b);
  const exported x = build_export(program, b->inputs, input_count, output_count, "");
  run_batch(b->inputs, expected, b);
  cr_expect_eq(run_export(&x, b->inputs, expected, got), 0, "the cases up to %s", last);
  bool has_f64 = false;
  for (int i = 0; i < output_count; i++) {
    const op_case *of = b->samples[i / OUTPUTS_OF_ONE].of;
    if (!got[i].tape) continue;
    const bool is_narrow = of->rounds || tg_dtype_of(got[i]) != TG_F64;
    const char *problem = compare_tensors(got[i], expected[i], is_narrow ? fmax(tolerance, 2e-5) : tolerance);
    if (*problem)
      cr_expect_fail("%s in %s, output %d: %s", of->function, tg_dtype_name(b->dtype), i % OUTPUTS_OF_ONE, problem);
    has_f64 |= tg_dtype_of(got[i]) == TG_F64 || strcmp(of->function, "true_divide") == 0;
  }
  if (b->dtype == TG_F32 && !has_f64) {
    cr_expect(!file_has("model.c", "double"), "the cases up to %s use double", last);
    cr_expect(succeeds("cc -std=c99 -fsyntax-only -Wdouble-promotion -Wfloat-conversion -Werror model.c"), "up to %s",
              last);
  }
  close_export(&x);
  tg_program_free(program);
}

static void compare_all(tg_dtype dtype, int order, uint64_t seed, double tolerance) {
  static batch b;
  for (int next = 0; next < case_count();) {
    const tg_mark start = tg_tape_mark(t);
    b.dtype = dtype, b.order = order, b.count = 0;
    while (next < case_count() && b.count < TOGETHER) add_case(&b, case_at(next++), seed);
    if (b.count) compare_batch(&b, tolerance);
    tg_tape_rewind(t, start);
  }
}

Test(export_cases, values) { compare_all(TG_F32, 0, 1, 2e-5); }
Test(export_cases, gradients) { compare_all(TG_F32, 1, 2, 2e-5); }
Test(export_cases, second_derivatives) { compare_all(TG_F64, 2, 3, 1e-11); }
Test(export_cases, sixteen_bits) { compare_all(TG_BF16, 1, 4, 3e-2); }
Test(export_cases, integers) { compare_all(TG_I32, 0, 5, 2e-5); }

static void factorise(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)context;
  outputs[0] = tg_cholesky(inputs[0]);
}

Test(export_cases, a_refusal_names_the_operation_and_its_line) {
  const tg_tensor matrix = TENSOR(TG_F32, TG_DIMS(2, 2), 2, 1, 1, 2);
  tg_program *program = tg_compile(t, factorise, 1, 1, NULL);
  EXPECT_ERROR(tg_export_c(program, &matrix, scratch_folder(), "model"), TG_ERROR_ARGUMENT,
               "cholesky, in tg_cholesky at");
  cr_expect(succeeds("test -z \"$(ls)\""));
  tg_program_free(program);
}
