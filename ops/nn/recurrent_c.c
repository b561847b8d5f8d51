// LSTM and GRU in exported C. The result holds every state, as recurrent.h lays them out.
#include "ops/linalg/product_c.h"
#include "ops/nn/recurrent.h"

static const char LSTM_UNIT[] =
    "const $real added = $sigmoid(gate[j]) * $tanh(gate[2 * HIDDEN + j]);\n"
    "const $real memory = $sigmoid(gate[HIDDEN + j]) * cell[b * HIDDEN + j] + added;\n"
    "cell[b * HIDDEN + j] = memory;\n"
    "next[j] = $sigmoid(gate[3 * HIDDEN + j]) * $tanh(memory);\n";

static const char GRU_UNIT[] =
    "const $real reset = $sigmoid(gate[j] + own[j]), update = gate[HIDDEN + j] + own[HIDDEN + j];\n"
    "const $real fresh = $tanh(gate[2 * HIDDEN + j] + reset * own[2 * HIDDEN + j]);\n"
    "next[j] = $sigmoid(-update) * fresh + $sigmoid(update) * last[j];\n";

static void start_from_bias(c_writer *w, const char *sums, const node *bias, const char *element) {
  tgi_c(w, "for (int b = 0; b < BATCH; b++) {\nfor (int j = 0; j < WIDTH; j++) %s[b * WIDTH + j] = %s;\n}\n", sums,
        is_absent(bias) ? "0" : element);
}

// An LSTM adds both products up in `gates`. A GRU keeps that of its state apart, in `of_state`.
static void find_gates(c_writer *w, const node *y, const recurrent_sizes *n) {
  const bool apart = n->gates == GRU_GATES;
  const c_size batch = {"BATCH", n->batch}, width = {"WIDTH", n->gates * n->hidden};
  tgi_c_scratch(w, "gates", y->dtype, batch.value * width.value);
  start_from_bias(w, "gates", y->in[BIAS_IH], "bias_ih[j]");
  if (apart) {
    tgi_c_scratch(w, "of_state", y->dtype, batch.value * width.value);
    start_from_bias(w, "of_state", y->in[BIAS_HH], "bias_hh[j]");
  }
  const c_size features = {"FEATURES", n->features}, hidden = {"HIDDEN", n->hidden};
  tgi_c_product(w, y->dtype,
                (c_product){batch, width, features, c_rows("x", "t * BATCH * FEATURES", "FEATURES"),
                            c_transposed(c_rows("weight_ih", NULL, "FEATURES")), c_rows("gates", NULL, "WIDTH")});
  tgi_c_product(w, y->dtype,
                (c_product){batch, width, hidden, c_rows("y", "t * STATE", "HIDDEN"),
                            c_transposed(c_rows("weight_hh", NULL, "HIDDEN")),
                            c_rows(apart ? "of_state" : "gates", NULL, "WIDTH"), "state_panel"});
}

void tgi_recurrent_c(c_writer *w, const node *y, const recurrent_sizes *n, bool padding_first) {
  const bool is_lstm = n->gates == LSTM_GATES, has_lengths = !is_absent(y->in[LENGTHS]);
  C_INPUTS(w, "x", "weight_ih", "weight_hh", "bias_ih", "bias_hh", "first_h", "first_c", "lengths");
  C_SIZES(w, {"TIME", n->time}, {"BATCH", n->batch}, {"FEATURES", n->features}, {"HIDDEN", n->hidden},
          {"WIDTH", n->gates * n->hidden}, {"STATE", n->batch * n->hidden});
  if (has_lengths) {
    tgi_c(w,
          "for (int b = 0; b < BATCH; b++) {\n"
          "if ((uint64_t)lengths[b] > (uint64_t)TIME) return $bad_index;\n"
          "}\n");
  }
  tgi_c(w, "for (int i = 0; i < STATE; i++) y[i] = %s;\n", is_absent(y->in[FIRST_H]) ? "0" : "first_h[i]");
  if (is_lstm) {
    tgi_c(w, "$real *cell = y + (TIME + 1) * STATE;\nfor (int i = 0; i < STATE; i++) cell[i] = %s;\n",
          is_absent(y->in[FIRST_C]) ? "0" : "first_c[i]");
  }
  if (!n->time) return;
  tgi_c(w, "for (int t = 0; t < TIME; t++) {\n");
  find_gates(w, y, n);
  tgi_c(w, "for (int b = 0; b < BATCH; b++) {\n$real *next = y + (t + 1) * STATE + b * HIDDEN;\n");
  if (has_lengths || !is_lstm) tgi_c(w, "const $real *last = next - STATE;\n");
  if (has_lengths) {
    tgi_c(w,
          "if (%s >= lengths[b]) { // padding\n"
          "for (int j = 0; j < HIDDEN; j++) next[j] = last[j];\n"
          "continue;\n"
          "}\n",
          padding_first ? "TIME - 1 - t" : "t");
  }
  tgi_c(w, "const $real *gate = gates + b * WIDTH%s;\nfor (int j = 0; j < HIDDEN; j++) {\n%s}\n}\n}\n",
        is_lstm ? "" : ", *own = of_state + b * WIDTH", is_lstm ? LSTM_UNIT : GRU_UNIT);
}
