// Convolutions in exported C. For each sample and group, the image is unfolded a little at a time into patches
// [inputs taps, positions], and then each of the three parts is a product of matrices.
#include "ops/linalg/product_c.h"
#include "ops/nn/convolution.h"

enum { BIAS = 2 };
enum { VECTOR = 16, PATCH_ROWS = 72 };

static int64_t positions_of(const conv_sizes *n) { return n->h.windows * n->w.windows; }
static int64_t taps_of(const conv_sizes *n) { return n->h.taps * n->w.taps; }
static int64_t rounded_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

static bool is_pointwise(const window_axis *axis) {
  return axis->taps == 1 && axis->stride == 1 && !axis->padding && axis->length == axis->windows;
}

// Whether the image with its padding is not much larger than the image and the result.
static bool is_compact(const conv_sizes *n) {
  const int64_t area = padded_length(&n->h) * padded_length(&n->w);
  return area <= smaller(2 * (n->h.length * n->w.length + positions_of(n)) + 1024, INT32_MAX / 4);
}

static const char EACH_GROUP[] = "for (int set = 0; set < BATCH * GROUPS; set++) {\n";
static const char OWN_WEIGHTS[] = "set % GROUPS * OUTPUTS * INPUTS * TAPS";

// ---- A depthwise result: each plane from one plane ----

// The windows are taken as one run that passes over the ends of the padded rows, so narrow planes fill vectors too.
typedef struct {
  int64_t padded_width, pitch, length;
} window_run;

static window_run run_of(const conv_sizes *n) {
  const int64_t width = rounded_up(padded_length(&n->w), n->w.stride), pitch = n->h.stride * width / n->w.stride;
  return (window_run){width, pitch, rounded_up((n->h.windows - 1) * pitch + n->w.windows, VECTOR / 2)};
}

static bool is_depthwise(const conv_sizes *n) {
  return n->inputs == 1 && n->outputs < 4 && is_compact(n) && n->h.stride <= 3 && n->w.stride <= 3;
}

static void depthwise_result(c_writer *w, const node *y, const conv_sizes *n) {
  const window_run run = run_of(n);
  const int64_t room = run.padded_width * padded_length(&n->h) + VECTOR / 2 * n->w.stride;
  C_SIZES(w, {"PADDED_WIDTH", run.padded_width}, {"PADDED", room}, {"PITCH", run.pitch}, {"RUN", run.length});
  tgi_c_scratch(w, "padded", y->dtype, room);
  tgi_c_scratch(w, "sums", y->dtype, run.length);
  tgi_c_define_multiply_add(w);
  tgi_c(w,
        "for (int i = 0; i < PADDED; i++) padded[i] = 0;\n"
        "for (int plane = 0; plane < BATCH * GROUPS * OUTPUTS; plane++) {\n"
        "const int channel = plane %% (GROUPS * OUTPUTS);\n"
        "const $real *from = image + plane / OUTPUTS * PIXELS, *kernel = weight + channel * TAPS;\n"
        "for (int i = 0; i < HEIGHT; i++) {\n"
        "for (int j = 0; j < WIDTH; j++) padded[(i + PAD_H) * PADDED_WIDTH + PAD_W + j] = from[i * WIDTH + j];\n"
        "}\n"
        "// One run of windows passes over the ends of the rows, so that narrow planes fill vectors too.\n");
  const char *bias = is_absent(y->in[BIAS]) ? "0" : "bias[channel]";
  if (n->h.taps <= 5 && n->w.taps <= 5) {  // a compiler unrolls so few
    tgi_c(w,
          "for (int j = 0; j < RUN; j++) {\n"
          "$real sum = %s;\n"
          "for (int s = 0; s < TAPS_H; s++) {\n"
          "const $real *row = padded + s * DILATION_H * PADDED_WIDTH + j * STRIDE_W;\n"
          "for (int t = 0; t < TAPS_W; t++) sum = $multiply_add(kernel[s * TAPS_W + t], row[t * DILATION_W], sum);\n"
          "}\n"
          "sums[j] = sum;\n"
          "}\n",
          bias);
  } else {
    tgi_c(w,
          "for (int j = 0; j < RUN; j++) sums[j] = %s;\n"
          "for (int tap = 0; tap < TAPS; tap++) {\n"
          "const $real *seen = padded + tap / TAPS_W * DILATION_H * PADDED_WIDTH + tap %% TAPS_W * DILATION_W;\n"
          "for (int j = 0; j < RUN; j++) sums[j] = $multiply_add(kernel[tap], seen[j * STRIDE_W], sums[j]);\n"
          "}\n",
          bias);
  }
  tgi_c(w,
        "for (int i = 0; i < OUT_HEIGHT; i++) {\n"
        "for (int j = 0; j < OUT_WIDTH; j++) y[plane * POSITIONS + i * OUT_WIDTH + j] = sums[i * PITCH + j];\n"
        "}\n"
        "}\n");
}

// ---- Products ----

// Whichever part is wanted, from weight [outputs, rows], patches [rows, positions] and result [outputs, positions].
typedef struct {
  c_size outputs, rows, positions;
  c_matrix part[CONV_PARTS];  // the patches stand for the image
} conv_matrices;

static void multiply(c_writer *w, const node *y, conv_part wanted, const conv_matrices *m) {
  const c_matrix patches = m->part[CONV_IMAGE], weight = m->part[CONV_WEIGHT], result = m->part[CONV_RESULT];
  const c_product products[] = {
      [CONV_IMAGE] = {m->rows, m->positions, m->outputs, c_transposed(weight), result, patches},
      [CONV_WEIGHT] = {m->outputs, m->rows, m->positions, result, c_transposed(patches), weight},
      [CONV_RESULT] = {m->outputs, m->positions, m->rows, weight, patches, result}};
  tgi_c_product(w, y->dtype, products[wanted]);
}

static const char *array_of(conv_part part, conv_part wanted) {
  return part == wanted ? "y" : part == CONV_IMAGE ? "image" : part == CONV_WEIGHT ? "weight" : "result";
}

// The image is its own patches.
static void pointwise(c_writer *w, const node *y, const conv_sizes *n, conv_part wanted) {
  tgi_c(w, "%s", EACH_GROUP);
  multiply(w, y, wanted,
           &(conv_matrices){{"OUTPUTS", n->outputs},
                            {"INPUTS", n->inputs},
                            {"PIXELS", positions_of(n)},
                            {c_rows(array_of(CONV_IMAGE, wanted), "set * INPUTS * PIXELS", "PIXELS"),
                             c_rows(array_of(CONV_WEIGHT, wanted), "set % GROUPS * OUTPUTS * INPUTS", "INPUTS"),
                             c_rows(array_of(CONV_RESULT, wanted), "set * OUTPUTS * PIXELS", "PIXELS")}});
  tgi_c(w, "}\n");
}

// Copies the image to the patches, or adds the patches to it.
static void move_patches(c_writer *w, const conv_sizes *n, bool to_image) {
  const bool are_in_order = n->h.stride == 1 && n->w.stride == 1 && n->w.windows == n->w.length && is_compact(n);
  tgi_c(w,
        "for (int tap = 0; tap < TAPS; tap++) {\n"
        "const int down = tap / TAPS_W * DILATION_H - PAD_H, across = tap %% TAPS_W * DILATION_W - PAD_W;\n"
        "for (int j = 0; j < SPAN; j++) { // the pixel under this tap, or -1 for padding\n"
        "const int row = (first + j) / OUT_WIDTH * STRIDE_H + down;\n"
        "const int column = (first + j) %% OUT_WIDTH * STRIDE_W + across;\n"
        "const int is_inside = (j < count) & (row >= 0) & (row < HEIGHT) & (column >= 0) & (column < WIDTH);\n"
        "places[j] = is_inside ? row * WIDTH + column : -1;\n"
        "}\n"
        "for (int c = 0; c < channels; c++) {\n"
        "const ptrdiff_t start = (set * INPUTS + channel + c) * PIXELS%s;\n"
        "$real *patch = patches + (c * TAPS + tap) * SPAN;\n",
        are_in_order ? " + first + down * WIDTH + across" : "");
  const char *place = are_in_order ? "j" : "places[j]";
  if (to_image) {
    tgi_c(w, "for (int j = 0; j < SPAN; j++) {\nif (places[j] >= 0) y[start + %s] += patch[j];\n}\n", place);
  } else {
    tgi_c(w, "for (int j = 0; j < SPAN; j++) patch[j] = places[j] >= 0 ? image[start + %s] : 0;\n", place);
  }
  tgi_c(w, "}\n}\n");
}

static bool fits_an_int(const window_axis *axis, int64_t span) {
  return (axis->windows + span) * axis->stride + window_reach(axis) + axis->padding <= INT32_MAX;
}

static void by_patches(c_writer *w, const node *y, const conv_sizes *n, conv_part wanted) {
  // The weight's gradient sums over the positions, so it takes more at a time.
  const int64_t span = smaller((wanted == CONV_WEIGHT ? 8 : 2) * VECTOR, rounded_up(positions_of(n), VECTOR));
  const int64_t together = smaller(n->inputs, ceil_div(PATCH_ROWS, taps_of(n)));
  if (!fits_an_int(&n->h, span) || !fits_an_int(&n->w, span)) tgi_c_refuse(w, "with steps or padding near 2^31");
  C_SIZES(w, {"SPAN", span}, {"BLOCK", together});
  tgi_c_scratch(w, "patches", y->dtype, together * taps_of(n) * span);
  tgi_c_scratch(w, "places", TG_I32, span);
  tgi_c(w,
        "%s"
        "for (int first = 0; first < POSITIONS; first += SPAN) {\n"
        "const int count = POSITIONS - first < SPAN ? POSITIONS - first : SPAN;\n"
        "for (int channel = 0; channel < INPUTS; channel += BLOCK) {\n"
        "const int channels = INPUTS - channel < BLOCK ? INPUTS - channel : BLOCK;\n"
        "const int of_weight = %s + channel * TAPS, of_result = set * OUTPUTS * POSITIONS + first;\n",
        EACH_GROUP, OWN_WEIGHTS);
  if (wanted == CONV_IMAGE) {
    tgi_c(w, "for (int i = 0; i < BLOCK * TAPS * SPAN; i++) patches[i] = 0;\n");
  } else {
    move_patches(w, n, false);
  }
  multiply(w, y, wanted,
           &(conv_matrices){
               {"OUTPUTS", n->outputs},
               {"channels * TAPS", together * taps_of(n)},
               {"count", span},
               {c_rows("patches", NULL, "SPAN"), c_rows(array_of(CONV_WEIGHT, wanted), "of_weight", "INPUTS * TAPS"),
                c_rows(array_of(CONV_RESULT, wanted), "of_result", "POSITIONS")}});
  if (wanted == CONV_IMAGE) move_patches(w, n, true);
  tgi_c(w, "}\n}\n}\n");
}

// A stride or a dilation that is never taken counts as 1.
static window_axis simplified(window_axis axis) {
  if (axis.windows == 1) axis.stride = 1;
  if (axis.taps == 1) axis.dilation = 1;
  return axis;
}

static void name_sizes(c_writer *w, const conv_sizes *n) {
  C_SIZES(w, {"BATCH", n->batch}, {"GROUPS", n->groups}, {"INPUTS", n->inputs}, {"OUTPUTS", n->outputs},
          {"HEIGHT", n->h.length}, {"WIDTH", n->w.length}, {"PIXELS", n->h.length * n->w.length},
          {"OUT_HEIGHT", n->h.windows}, {"OUT_WIDTH", n->w.windows}, {"POSITIONS", positions_of(n)},
          {"TAPS_H", n->h.taps}, {"TAPS_W", n->w.taps}, {"TAPS", taps_of(n)}, {"STRIDE_H", n->h.stride},
          {"STRIDE_W", n->w.stride}, {"PAD_H", n->h.padding}, {"PAD_W", n->w.padding}, {"DILATION_H", n->h.dilation},
          {"DILATION_W", n->w.dilation});
}

static void start_from_bias(c_writer *w, const node *y, conv_part wanted) {
  if (is_absent(y->in[BIAS])) {
    C_SIZES(w, {"COUNT", numel_of(y)});
    tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = 0;\n");
    return;
  }
  const char *channels = wanted == CONV_IMAGE ? "INPUTS" : "OUTPUTS";
  const char *size = wanted == CONV_IMAGE ? "PIXELS" : "POSITIONS";
  tgi_c(w,
        "for (int plane = 0; plane < BATCH * GROUPS * %s; plane++) {\n"
        "for (int i = 0; i < %s; i++) y[plane * %s + i] = bias[plane %% (GROUPS * %s)];\n"
        "}\n",
        channels, size, size, channels);
}

void tgi_convolution_c(c_writer *w, const node *y, conv_sizes n, conv_part wanted) {
  n.h = simplified(n.h);
  n.w = simplified(n.w);
  C_INPUTS(w, wanted == CONV_IMAGE ? "result" : "image", wanted == CONV_WEIGHT ? "result" : "weight", "bias");
  name_sizes(w, &n);
  if (wanted == CONV_RESULT && is_depthwise(&n)) {
    depthwise_result(w, y, &n);
    return;
  }
  start_from_bias(w, y, wanted);
  if (n.batch) (is_pointwise(&n.h) && is_pointwise(&n.w) ? pointwise : by_patches)(w, y, &n, wanted);
}
