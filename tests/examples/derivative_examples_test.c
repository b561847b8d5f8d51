// Runs the examples of checks and higher derivatives, and reads what they print.
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char output[1 << 14];

static void run(const char *program) {
  FILE *from = popen(program, "r");
  cr_assert_not_null(from);
  output[fread(output, 1, sizeof output - 1, from)] = '\0';
  cr_assert_eq(pclose(from), 0, "%s", output);
}

static const char *after(const char *words) {
  const char *found = strstr(output, words);
  cr_assert_not_null(found, "no \"%s\" in:\n%s", words, output);
  return found + strlen(words);
}

Test(derivative_examples, verify_kernels_finds_the_planted_fault_alone) {
  run("env -u BXFI_MAP examples/verify_kernels");  // or Criterion takes it for one of this program's workers
  after("{\"name\": \"attention\", \"verdict\": \"PASSED\"");
  after("{\"name\": \"layer_norm\", \"verdict\": \"PASSED\"");
  after("{\"name\": \"swiglu\", \"verdict\": \"PASSED\"");
  after("{\"name\": \"swiglu with no tail\", \"verdict\": \"FAILED\"");
  after("only the last 3 elements are wrong, from flat index 20472; at gate[14, 136");
  after("\\nthe kernel, input 1 (up): ");
}

Test(derivative_examples, newton_reaches_the_minimum_in_a_few_steps) {
  run("examples/newton");
  after("   1  -1.17528090   1.38067416");  // (-1.2, 1) + (880, 13552) / 35600, from the closed form
  after("minimum at (1.0000000000, 1.0000000000)");
  cr_expect_null(strstr(output, "\n  10 "), "%s", output);
}

Test(derivative_examples, pinn_matches_the_exact_solution) {
  run("examples/pinn");
  after("gradient check PASSED");
  cr_expect_lt(strtod(after("largest error "), NULL), 0.01);
}

Test(derivative_examples, gaussian_process_finds_the_noise_and_covers_the_truth) {
  run("examples/gaussian_process \"$TEST_TMPDIR/process.svg\" && tail -n 1 \"$TEST_TMPDIR/process.svg\"");
  cr_expect_float_eq(strtod(after("noise "), NULL), 0.15, 0.04);
  cr_expect_gt(strtod(after("two deviations: "), NULL), 0.85);
  after("</svg>");
}
