// Layers that have more than a weight and a bias.
#include "engine/call.h"
#include "tapegrad/layers.h"
#include "tapegrad/ops.h"

tg_tensor tg_apply_batch_norm(tg_tensor x, tg_batch_norm_params layer, bool training) {
  tg_tape *tape = TAPE_OF(x, layer.running_mean);
  ENTER(tape);
  const tg_tensor y = tg_batch_norm(x, layer.running_mean, layer.running_var, layer.weight, layer.bias, training,
                                    layer.momentum, layer.eps);
  if (training && !is_none(layer.num_batches_tracked)) {
    tg_assign(layer.num_batches_tracked, tg_add(layer.num_batches_tracked, tg_full(tape, TG_I64, TG_NO_DIMS, 1)));
  }
  return failed(tape) ? invalid(tape) : y;
}

tg_tensor tg_apply_lstm_with(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_recurrent_params layer,
                             tg_recurrent_options options) {
  ENTER(TAPE_OF(x, layer.weight_ih));
  const bool has_bias = !is_none(layer.bias_ih) || !is_none(layer.bias_hh);
  return tg_lstm_with(x, h, c, layer.weight_ih, layer.weight_hh,
                      has_bias ? tg_add(layer.bias_ih, layer.bias_hh) : TG_NONE, options);
}

tg_tensor tg_apply_lstm(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_recurrent_params layer) {
  ENTER(TAPE_OF(x, layer.weight_ih));
  return tg_apply_lstm_with(x, h, c, layer, (tg_recurrent_options){0});
}

tg_tensor tg_apply_gru_with(tg_tensor x, tg_tensor *h, tg_recurrent_params layer, tg_recurrent_options options) {
  ENTER(TAPE_OF(x, layer.weight_ih));
  return tg_gru_with(x, h, layer.weight_ih, layer.weight_hh, layer.bias_ih, layer.bias_hh, options);
}

tg_tensor tg_apply_gru(tg_tensor x, tg_tensor *h, tg_recurrent_params layer) {
  ENTER(TAPE_OF(x, layer.weight_ih));
  return tg_apply_gru_with(x, h, layer, (tg_recurrent_options){0});
}
