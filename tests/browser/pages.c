// Writes the explanations that no expression gives: pages mlp|loop|labels html|dot
#include <string.h>

#include "tapegrad.h"

static tg_tensor layer(tg_tensor x, const char *weight, const char *bias, int64_t outputs) {
  const tg_tensor w = tg_param(weight, tg_normal(x.tape, TG_F32, TG_DIMS(outputs, tg_shape(x).at[1]), 0, 0.3));
  return tg_linear(x, w, tg_param(bias, tg_normal(x.tape, TG_F32, TG_DIMS(outputs), 0, 0.1)));
}

static tg_tensor mlp(tg_tape *tape) {
  const tg_tensor x = tg_label(tg_normal(tape, TG_F32, TG_DIMS(32, 4), 0, 1), "X");
  const tg_tensor classes = tg_label(tg_uniform(tape, TG_I64, TG_DIMS(32), 0, 3), "classes");
  const tg_tensor hidden = tg_label(tg_tanh(layer(x, "W1", "b1", 16)), "h");
  return tg_label(tg_cross_entropy(tg_label(layer(hidden, "W2", "b2", 3), "logits"), classes), "loss");
}

static tg_tensor loop(tg_tape *tape) {
  const tg_tensor w = tg_label(tg_scalar_variable(tape, 1.01), "w");
  tg_tensor h = tg_label(tg_scalar_variable(tape, 0.5), "h");
  for (int i = 0; i < 5000; i++) h = tg_tanh(tg_mul(w, h));
  return h;
}

static tg_tensor labels(tg_tape *tape) {
  const tg_tensor a = tg_label(tg_scalar_variable(tape, 2), "</script><img src=x onerror='document.title=1'>");
  const tg_tensor b = tg_label(tg_scalar_variable(tape, 3), "<!-- \"&amp;\\N\\\n 重み \xff\xef\xbf\xbf");
  return tg_label(tg_mul(a, b), "<b>y</b>");
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  tg_tape *tape = tg_tape_new();
  const tg_tensor y = strcmp(argv[1], "mlp") == 0    ? mlp(tape)
                      : strcmp(argv[1], "loop") == 0 ? loop(tape)
                                                     : labels(tape);
  const tg_status status = tg_explain(y, strcmp(argv[2], "dot") == 0 ? TG_EXPLAIN_DOT : TG_EXPLAIN_HTML, stdout);
  tg_tape_free(tape);
  return status != TG_OK;
}
