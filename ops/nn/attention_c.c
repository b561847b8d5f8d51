// Attention in exported C, one query at a time, so that it needs room for only one row of scores.
#include "ops/linalg/product_c.h"
#include "ops/nn/attention.h"

// Declares `of_mask`, where the mask starts for this row of the scores.
static void find_mask_row(c_writer *w, const node *y) {
  const tg_dims scores = ending_in(*shape_of(y), from_end(shape_of(y), 2), from_end(shape_of(y->in[KEY]), 2));
  const tg_dims strides = tgi_broadcast_strides(shape_of(y->in[SEEN]), &scores);
  C_SIZES(w, {"MASK_STEP", from_end(&strides, 1)});
  tgi_c(w, "const int of_mask = %s;\n", tgi_c_counted_offset(w, "row", &scores, &strides, 0, scores.count - 1));
}

static void score_keys(c_writer *w, const node *y) {
  const bool has_mask = !is_absent(y->in[SEEN]);
  if (has_mask) find_mask_row(w, y);
  tgi_c(w, "for (int j = 0; j < in_sight; j++) {\nweights[j] = %s%s;\n",
        numel_of(y->in[KEY]) ? "$dot(q + row * DIM, k + (first_key + j) * DIM, DIM) * scale" : "0",
        is_absent(y->in[MASK]) ? "" : " + mask[of_mask + j * MASK_STEP]");
  tgi_c(w, "%s}\n", has_mask ? "if (!seen[of_mask + j * MASK_STEP]) weights[j] = -INFINITY;\n" : "");
}

void tgi_attention_c(c_writer *w, const node *y) {
  const attention_settings *settings = capture_of(y);
  const tg_dims *q = shape_of(y->in[QUERY]), *v = shape_of(y->in[VALUE]);
  C_INPUTS(w, "q", "k", "v", "mask", "seen", "stream");
  C_SIZES(w, {"ROWS", numel_of(y) / from_end(v, 1)}, {"QUERIES", from_end(q, 2)}, {"KEYS", from_end(v, 2)},
          {"DIM", from_end(q, 1)}, {"VALUES", from_end(v, 1)}, {"OFFSET", settings->query_offset},
          {"SHARING", q->count > 2 ? from_end(q, 3) / from_end(v, 3) : 1});
  tgi_c(w, "for (int i = 0; i < ROWS * VALUES; i++) y[i] = 0;\n");
  if (!from_end(v, 2)) return;
  tgi_c_number(w, "scale", settings->scale);
  tgi_c_scratch(w, "weights", y->dtype, from_end(v, 2));
  tgi_c(w, "for (int row = 0; row < ROWS; row++) {\nconst int first_key = row / QUERIES / SHARING * KEYS;\n%s",
        settings->causal ? "const int in_sight = row % QUERIES + OFFSET < KEYS ? row % QUERIES + OFFSET + 1 : KEYS;\n"
                           "if (in_sight <= 0) continue;\n"
                         : "const int in_sight = KEYS;\n");
  score_keys(w, y);
  tgi_c(w,
        "const $real peak = $largest(weights, in_sight);\n"
        "if (peak == -INFINITY) continue;\n"
        "for (int j = 0; j < in_sight; j++) weights[j] = $exp(weights[j] - peak);\n"
        "const $real share = 1 / $sum(weights, in_sight);\n");
  if (settings->dropout) tgi_c_drop(w, settings->dropout, "weights", "in_sight", "(uint64_t)row * KEYS");
  tgi_c(w,
        "for (int j = 0; j < in_sight; j++) {\n"
        "if (weights[j] == 0) continue; // a hidden value does not count, even if it is not finite\n"
        "const $real weight = weights[j] * share, *value = v + (first_key + j) * VALUES;\n"
        "for (int i = 0; i < VALUES; i++) y[row * VALUES + i] += weight * value[i];\n"
        "}\n"
        "}\n");
}
