// No operation goes untested: the headers, the registry and the test inputs must cover each other.
#include "ops/core/registry.h"

#include "ops/rule/rule.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(registry);

// Bit i: some case asks for the gradient of the operation's input i. PRESENT + i: some case gives it a float there.
enum { PRESENT = 16, SEEN = 31 };

static void note_nodes(uint32_t first, uint32_t *coverage, const char *function) {
  for (uint32_t index = first; index < node_count(); index++) {
    const node *y = node_at(t, index);
    if (!y->op) continue;
    int entry = 0;
    while (entry < tgi_operation_count() && tgi_operation_at(entry) != y->op) entry++;
    cr_assert_lt(entry, tgi_operation_count(), "%s records %s, which is not in the registry", function, y->op->name);
    coverage[entry] |= 1U << SEEN;
    const int parameters = y->op->elementwise ? y->op->elementwise->parameters : 0;
    for (int i = 0; i < y->input_count - parameters && y->op->backward; i++) {
      if (y->needs_grad && y->in[i]->needs_grad) coverage[entry] |= 1U << i;
      if (is_float(y->in[i]->dtype) && !has_bit(y->op->unpromoted, i)) coverage[entry] |= 1U << (PRESENT + i);
    }
  }
}

Test(registry, every_input_of_every_operation_has_test_inputs) {
  uint32_t *coverage = calloc((size_t)tgi_operation_count(), sizeof *coverage);
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    const sample s = draw_sample(t, case_at(i), 0);
    tg_tensor in[MAX_CASE_INPUTS];
    make_inputs(t, &s, TG_F32, in);
    const uint32_t first = node_count();
    run_case(t, s.of, in);
    note_nodes(first, coverage, s.of->function);
    tg_tape_rewind(t, start);
  }
  for (int entry = 0; entry < tgi_operation_count(); entry++) {
    const char *name = tgi_operation_at(entry)->name;
    cr_expect(coverage[entry] >> SEEN, "%s has no test inputs in tests/ops/cases", name);
    for (int i = 0; i < MAX_CASE_INPUTS; i++) {
      const bool unchecked = has_bit(coverage[entry], PRESENT + i) && !has_bit(coverage[entry], i);
      cr_expect(!unchecked, "no case differentiates input %d of %s", i, name);
    }
  }
  free(coverage);
}

Test(registry, descriptors_are_complete) {
  cr_assert_gt(tgi_operation_count(), 0);
  for (int entry = 0; entry < tgi_operation_count(); entry++) {
    const operation *op = tgi_operation_at(entry);
    cr_expect_eq(tgi_find_operation(op->name), op, "two operations are called %s", op->name);
    cr_expect_not_null(op->shape, "%s does not state its shape", op->name);
    cr_expect_eq(op->backward != NULL, op->recorded || op->definition, "%s has only one kind of gradient", op->name);
  }
}

// Looks at each function that takes or gives tensors, in a header and the headers it includes. Returns their number.
static int check_header(const char *name) {
  char line[512], word[128];
  snprintf(line, sizeof line, "include/tapegrad/%s", name);
  FILE *header = fopen(line, "r");
  cr_assert_not_null(header, "%s", line);
  int functions = 0;
  while (fgets(line, sizeof line, header)) {
    if (sscanf(line, "#include \"tapegrad/%127[^\"]", word) == 1 && strcmp(word, "engine.h") != 0) {
      functions += check_header(word);
    } else if (sscanf(line, "tg_tensor tg_%127[a-z0-9_](", word) == 1 ||
               sscanf(line, "tg_status tg_%127[a-z0-9_](", word) == 1) {
      cr_expect(has_case(word), "tg_%s in %s has no test inputs in tests/ops/cases", word, name);
      functions++;
    }
  }
  fclose(header);
  return functions;
}

Test(registry, every_function_in_the_headers_has_test_inputs) { cr_expect_gt(check_header("ops.h"), 30); }
