// The products of product.c in exported C. A number is a fraction and an exponent, side by side, so that none leaves
// the range on the way; a jet is SUBSETS such numbers.
#include "ops/core/c_rows.h"
#include "ops/core/rows.h"
#include "ops/reduce/product.h"

static const char VALUE_OF[] =
    "// fraction 2^exponent\n"
    "static inline $real $scaled($real fraction, $real exponent) {\n"
    "return ldexp$f(fraction, (int)(exponent > 9999 ? 9999 : exponent < -9999 ? -9999 : exponent));\n"
    "}\n";

static const char ADD_WIDE[] =
    "// sum += a factor 2^exponent, where sum and a are each a fraction and an exponent.\n"
    "static void $add_wide($real *sum, const $real *a, $real factor, $real exponent) {\n"
    "int shift = 0;\n"
    "$real term = a[0] * (isfinite(factor) ? frexp$f(factor, &shift) : factor);\n"
    "if (term == 0 && sum[0] != 0) return;\n"
    "exponent += a[1] + ($real)shift;\n"
    "if (sum[0] != 0) {\n"
    "const $real larger = sum[1] > exponent ? sum[1] : exponent;\n"
    "term = $scaled(term, exponent - larger) + $scaled(sum[0], sum[1] - larger);\n"
    "exponent = larger;\n"
    "}\n"
    "sum[0] = isfinite(term) ? frexp$f(term, &shift) : term;\n"
    "sum[1] = exponent + ($real)shift;\n"
    "}\n";

static const char MULTIPLY_JET[] =
    "// to = from (factor[0] + e1 factor[1] + e2 factor[2] + ...), where each e^2 = 0. They may be one jet.\n"
    "static void $multiply_jet($real *to, const $real *from, const $real *factor, int directions) {\n"
    "for (int subset = (1 << directions) - 1; subset >= 0; subset--) {\n"
    "$real sum[2] = {0, 0};\n"
    "$add_wide(sum, from + 2 * subset, factor[0], 0);\n"
    "for (int i = 0; i < directions; i++) {\n"
    "if (subset >> i & 1) $add_wide(sum, from + 2 * (subset - (1 << i)), factor[1 + i], 0);\n"
    "}\n"
    "to[2 * subset] = sum[0], to[2 * subset + 1] = sum[1];\n"
    "}\n"
    "}\n";

static const char *const DIRECTIONS[] = {"v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", NULL};

// Opens a loop over i, in which `factor` has element i of x and of each direction.
static void each_factor(c_writer *w, const char *loop, int directions) {
  tgi_c(w, "for (%s) {\nconst $real factor[] = {x_row[i]", loop);
  for (int i = 0; i < directions; i++) tgi_c(w, ", %s_row[i]", DIRECTIONS[i]);
  tgi_c(w, "};\n");
}

static void value_row(c_writer *w, const node *y, int directions, bool is_running) {
  const char *last = "$scaled(jet[JET - 2], jet[JET - 1]);\n";
  tgi_c_scratch(w, "jet", y->dtype, 2 << directions);
  tgi_c(w, "for (int k = 0; k < JET; k++) jet[k] = k == 0;\n");
  each_factor(w, "int i = 0; i < LENGTH; i++", directions);
  tgi_c(w, "$multiply_jet(jet, jet, factor, DIRECTIONS);\n");
  tgi_c(w, is_running ? "y_row[i] = %s}\n" : "}\ny[r] = %s", last);
}

static void gradient_row(c_writer *w, const node *y, int directions, bool is_running) {
  tgi_c_scratch(w, "before", y->dtype, tgi_row_length(y) << (directions + 1));
  tgi_c_scratch(w, "after", y->dtype, 2 << directions);
  tgi_c(w, "const $real one[2] = {1, 0};\nfor (int k = 0; k < JET; k++) before[k] = k == 0, after[k] = 0;\n");
  each_factor(w, "int i = 0; i + 1 < LENGTH; i++", directions);
  tgi_c(w, "$multiply_jet(before + (i + 1) * JET, before + i * JET, factor, DIRECTIONS);\n}\n");
  if (!is_running) tgi_c(w, "$add_wide(after, one, g[r], 0);\n");
  each_factor(w, "int i = LENGTH - 1; i >= 0; i--", directions);
  if (is_running) tgi_c(w, "$add_wide(after, one, g_row[i], 0);\n");
  tgi_c(
      w,
      "$real sum[2] = {0, 0};\n"
      "for (int k = 0; k < JET; k += 2) $add_wide(sum, before + i * JET + k, after[JET - 2 - k], after[JET - 1 - k]);\n"
      "y_row[i] = $scaled(sum[0], sum[1]);\n"
      "$multiply_jet(after, after, factor, DIRECTIONS);\n"
      "}\n");
}

// Unsigned, so that overflow wraps.
static void integer_row(c_writer *w, const node *y, bool is_running) {
  tgi_c(w, "uint64_t product = 1;\nfor (int i = 0; i < LENGTH; i++) {\nproduct *= (uint64_t)%s;\n",
        tgi_c_converted(w, "x_row[i]", y->in[0]->dtype, TG_I64));
  tgi_c(w, is_running ? "y_row[i] = (int64_t)product;\n}\n" : "}\ny[r] = (int64_t)product;\n");
}

void tgi_running_product_c(c_writer *w, const node *y, bool is_gradient, bool is_running) {
  const int directions = y->input_count - 1 - is_gradient;
  tgi_c_inputs(w, is_gradient ? (const char *const[]){"x", "g", NULL} : (const char *const[]){"x", NULL});
  tgi_c_inputs(w, DIRECTIONS);
  C_SIZES(w, {"DIRECTIONS", directions}, {"JET", 2 << directions});
  tgi_c_define(w, "scaled", VALUE_OF);
  tgi_c_define(w, "add_wide", ADD_WIDE);
  tgi_c_define(w, "multiply_jet", MULTIPLY_JET);
  tgi_c_open_rows(w, y, is_gradient || is_running);
  if (is_gradient && is_running) tgi_c_read_row(w, y, "g", y->dtype);
  for (int i = 0; i < directions; i++) tgi_c_read_row(w, y, DIRECTIONS[i], y->dtype);
  if (is_float(y->dtype)) {
    (is_gradient ? gradient_row : value_row)(w, y, directions, is_running);
  } else {
    integer_row(w, y, is_running);
  }
  tgi_c_close_rows(w, y, is_gradient || is_running);
}
