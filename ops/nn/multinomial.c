// Drawing classes by their weights, from a binary tree of sums: node i is the sum of nodes 2 i and 2 i + 1, the root is
// node 1, and class j is node classes + j. A draw, and taking a class out, each take log(classes) steps.
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "ops/core/c_writer.h"
#include "ops/core/draw.h"
#include "ops/core/run.h"

// The inputs are the weights and a draw.
typedef struct {
  int64_t count, replacement;
} sampling;

static int64_t classes_of(const node *weights) { return shape_of(weights)->at[shape_of(weights)->count - 1]; }

static void multinomial_shape(tg_tape *tape, node *y) {
  tg_dims shape = *shape_of(y->in[0]);
  shape.at[shape.count - 1] = ((const sampling *)capture_of(y))->count;
  tgi_give_value(tape, y, TG_I64, &shape);
}

// False, with the tape failed, unless this row has `needed` weights above 0 and no bad one.
static bool build_tree(tg_tape *tape, const node *weights, int64_t row, int64_t needed, double *tree) {
  const int64_t classes = classes_of(weights);
  double *leaves = tree + classes, largest = 0;
  tgi_convert(leaves, TG_F64, element_at(data_of(weights), weights->dtype, row * classes), weights->dtype, classes);
  for (int64_t j = 0; j < classes; j++) {
    if (leaves[j] > largest) largest = leaves[j];
    if (leaves[j] >= 0 && leaves[j] < INFINITY) continue;
    const tg_dims position = tgi_position(shape_of(weights), row * classes + j);
    tgi_fail(tape, TG_ERROR_ARGUMENT,
             "the weight at %s is %g, but each must be finite and at least 0; for logits, use tg_softmax first",
             SHAPE_TEXT(&position), leaves[j]);
    return false;
  }
  int64_t possible = 0;
  for (int64_t j = 0; j < classes; j++) {
    if (largest > 0x1p960 && leaves[j])
      leaves[j] = fmax(leaves[j] * 0x1p-64, DBL_TRUE_MIN);  // so that no sum overflows
    possible += leaves[j] > 0;
  }
  if (possible < needed) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "row %" PRId64 " has %" PRId64 " weights above 0, and these draws need %" PRId64,
             row, possible, needed);
    return false;
  }
  for (int64_t i = classes - 1; i > 0; i--) tree[i] = tree[2 * i] + tree[2 * i + 1];
  return true;
}

// The leaf at a fraction of the way through the total. However that rounds, its weight is not 0.
static int64_t find_leaf(const double *tree, int64_t classes, double fraction) {
  int64_t i = 1;
  for (double left = fraction * tree[1]; i < classes;) {
    i *= 2;
    if (left >= tree[i] && tree[i + 1] > 0) left -= tree[i++];
  }
  return i;
}

static void multinomial_forward(tg_tape *tape, node *y) {
  const sampling *how = capture_of(y);
  const int64_t classes = classes_of(y->in[0]);
  const random_stream stream = stream_of(y->in[1]);
  int64_t *drawn = data_of(y);
  double *tree = numel_of(y) ? tgi_scratch(tape, 2 * classes, sizeof *tree) : NULL;
  for (int64_t i = 0; tree && i < numel_of(y); i++) {
    if (i % how->count == 0 && !build_tree(tape, y->in[0], i / how->count, how->replacement ? 1 : how->count, tree))
      return;
    const int64_t leaf = find_leaf(tree, classes, tgi_random_fraction(stream, (uint64_t)i));
    drawn[i] = leaf - classes;
    if (how->replacement) continue;
    tree[leaf] = 0;
    for (int64_t above = leaf / 2; above > 0; above /= 2) tree[above] = tree[2 * above] + tree[2 * above + 1];
  }
}

// The same, but with sums of $real.
static void multinomial_c(c_writer *w, const node *y) {
  const sampling *how = capture_of(y);
  C_INPUTS(w, "weights", "stream");
  C_SIZES(w, {"ROWS", numel_of(y) / how->count}, {"CLASSES", classes_of(y->in[0])}, {"DRAWS", how->count},
          {"NEEDED", how->replacement ? 1 : how->count});
  tgi_c_scratch(w, "tree", real_type(y->in[0]->dtype), 2 * classes_of(y->in[0]));
  tgi_c(w,
        "for (int row = 0; row < ROWS; row++) {\n"
        "$real *leaves = tree + CLASSES, largest = 0; // node i is the sum of nodes 2 i and 2 i + 1\n"
        "int possible = 0;\n"
        "for (int j = 0; j < CLASSES; j++) {\n"
        "leaves[j] = $widen(weights[row * CLASSES + j]);\n"
        "if (!(leaves[j] >= 0 && leaves[j] < INFINITY)) return $bad_value;\n"
        "if (leaves[j] > largest) largest = leaves[j];\n"
        "possible += leaves[j] > 0;\n"
        "}\n"
        "if (possible < NEEDED) return $bad_value;\n"
        "if (largest * 0x1p32$f == INFINITY) { // so that no sum overflows\n"
        "for (int j = 0; j < CLASSES; j++) leaves[j] *= leaves[j] * 0x1p-32$f > 0 ? 0x1p-32$f : 1;\n"
        "}\n"
        "for (int i = CLASSES - 1; i > 0; i--) tree[i] = tree[2 * i] + tree[2 * i + 1];\n"
        "for (int at = row * DRAWS; at < (row + 1) * DRAWS; at++) {\n"
        "$real left = $fraction_of($random_bits(stream, (uint64_t)at)) * tree[1];\n"
        "int i = 1;\n"
        "while (i < CLASSES) {\n"
        "i *= 2;\n"
        "if (left >= tree[i] && tree[i + 1] > 0) left -= tree[i++];\n"
        "}\n"
        "y[at] = i - CLASSES;\n"
        "%s"
        "}\n"
        "}\n",
        how->replacement ? "" : "tree[i] = 0;\nwhile (i /= 2) tree[i] = tree[2 * i] + tree[2 * i + 1];\n");
}

OPERATION(multinomial_op) = {.name = "multinomial",
                             .capture_size = sizeof(sampling),
                             .shape = multinomial_shape,
                             .forward = multinomial_forward,
                             .write_c = multinomial_c,
                             .types = TAKES_ANY,
                             .unpromoted = INPUT(1),
                             .own_result_type = true,
                             .refuses_values = true};

tg_tensor tg_multinomial(tg_tensor weights, int64_t count, bool replacement) {
  tg_tape *tape = weights.tape;
  ENTER(tape);
  const node *n = node_of(tape, weights);
  if (!n) return invalid(tape);
  if (n->is_scalar || classes_of(n) == 0) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "weights %s must be [..., classes], with one class or more",
                    SHAPE_TEXT(shape_of(n)));
  }
  if (count < 0 || (!replacement && count > classes_of(n))) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "cannot draw %" PRId64 " of %" PRId64 " classes%s", count, classes_of(n),
                    count < 0 ? "" : " without replacement");
  }
  const tg_tensor inputs[] = {weights, tgi_draw(tape, DRAW_NUMBERS)};
  return tgi_record(tape, &multinomial_op, inputs, 2, &(sampling){count, replacement});
}
