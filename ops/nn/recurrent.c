// LSTM and GRU. One node holds every state, laid out as in recurrent.h, and the public results are parts of it.
#include "ops/nn/recurrent.h"

#include <string.h>

#include "engine/simd/dispatch.h"
#include "engine/walk.h"
#include "ops/core/run.h"
#include "ops/linalg/gemm.h"

KERNEL_TABLE(recurrent_forward, tg_tape *, const recurrent_run *);
KERNEL_TABLE(recurrent_backward, tg_tape *, const recurrent_return *);

enum { X, WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, FIRST_H, FIRST_C, INPUTS };

typedef struct {
  recurrent_sizes n;  // all but the gates are saved
  void *slopes;       // saved
} recurrent_capture;

static bool is_lstm(const recurrent_sizes *n) { return n->gates == LSTM_GATES; }
static int64_t state_count(const recurrent_sizes *n) { return n->time + 1 + is_lstm(n); }

static bool check_shapes(tg_tape *tape, const node *y, recurrent_sizes *n) {
  const tg_dims *x = shape_of(y->in[X]), *weight = shape_of(y->in[WEIGHT_HH]);
  if (x->count != 3) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s must be [time, batch, features]", SHAPE_TEXT(x));
  } else if (weight->count != 2 || weight->at[1] < 1 || weight->at[0] != n->gates * weight->at[1]) {
    tgi_fail(tape, TG_ERROR_SHAPE, "weight_hh %s must be [%d hidden, hidden]", SHAPE_TEXT(weight), (int)n->gates);
  }
  if (failed(tape)) return false;
  *n = (recurrent_sizes){x->at[0], x->at[1], x->at[2], weight->at[1], n->gates};
  const char *const names[] = {"x", "weight_ih", "weight_hh", is_lstm(n) ? "bias" : "bias_ih", "bias_hh", "h", "c"};
  const tg_dims bias = TG_DIMS(weight->at[0]), state = TG_DIMS(n->batch, n->hidden);
  const tg_dims expected[] = {*x, TG_DIMS(weight->at[0], n->features), *weight, bias, bias, state, state};
  for (int i = 0; i < INPUTS; i++) {
    const tg_dims *shape = shape_of(y->in[i]);
    if (is_absent(y->in[i]) || tgi_same_shape(shape, &expected[i])) continue;
    if (i >= FIRST_H && tgi_same_shape(shape, &TG_DIMS(1, n->batch, n->hidden))) continue;
    tgi_fail(tape, TG_ERROR_SHAPE, "%s %s must be %s, to suit x %s and weight_hh %s", names[i], SHAPE_TEXT(shape),
             SHAPE_TEXT(&expected[i]), SHAPE_TEXT(x), SHAPE_TEXT(weight));
    return false;
  }
  return true;
}

// State `index` of y, or of its gradient.
static void *state_at(const node *y, const void *states, int64_t index) {
  return element_at(states, y->dtype, index * shape_of(y)->at[1] * shape_of(y)->at[2]);
}

static void set_state(const node *y, void *to, const void *from) {
  const size_t bytes = (size_t)(shape_of(y)->at[1] * shape_of(y)->at[2]) * size_of(y->dtype);
  if (from) {
    memcpy(to, from, bytes);
  } else {
    memset(to, 0, bytes);
  }
}

static void run_shape(tg_tape *tape, node *y) {
  recurrent_capture *c = capture_of(y);
  const recurrent_sizes *n = &c->n;
  const tg_dtype dtype = y->in[X]->dtype;
  c->slopes = NULL;
  if (!check_shapes(tape, y, &c->n) || !tgi_give_value(tape, y, dtype, &TG_DIMS(state_count(n), n->batch, n->hidden)))
    return;
  if (y->needs_grad) tgi_give_saved(tape, y, &c->slopes, n->time * n->batch * n->hidden * SLOPES, size_of(dtype));
}

static void run_forward(tg_tape *tape, node *y) {
  const recurrent_capture *c = capture_of(y);
  const recurrent_sizes *n = &c->n;
  const tg_dtype dtype = y->dtype;
  const int64_t rows = n->time * n->batch, width = n->gates * n->hidden;
  void *from_input = tgi_scratch(tape, rows * width, size_of(dtype));
  if (failed(tape) || !n->batch) return;
  set_state(y, data_of(y), data_of(y->in[FIRST_H]));
  if (is_lstm(n)) set_state(y, state_at(y, data_of(y), n->time + 1), data_of(y->in[FIRST_C]));
  const matrix x = row_major(data_of(y->in[X]), n->features),
               weight = row_major(data_of(y->in[WEIGHT_IH]), n->features);
  tgi_multiply(tape, dtype,
               &(product){rows, width, n->features, x, transposed(weight), from_input, width, data_of(y->in[BIAS_IH])});
  const recurrent_run call = {*n,       data_of(y->in[WEIGHT_HH]), data_of(y->in[BIAS_HH]), from_input, data_of(y),
                              c->slopes};
  DISPATCH(recurrent_forward, tape, dtype)(tape, &call);
}

// into = a b, for a gradient that is wanted.
static void multiply_into(tg_tape *tape, const node *y, gradient into, product p) {
  p.c = into.data;
  p.c_row_stride = p.n;
  p.add = into.add;
  if (into.data) tgi_multiply(tape, y->dtype, &p);
}

static void *zeroed_scratch(tg_tape *tape, int64_t count, size_t size) {
  void *memory = tgi_scratch(tape, count, size);
  return memory ? memset(memory, 0, (size_t)count * size) : NULL;
}

static void run_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const recurrent_capture *c = capture_of(y);
  const recurrent_sizes *n = &c->n;
  const int64_t rows = n->time * n->batch, width = n->gates * n->hidden, state_size = n->batch * n->hidden;
  const size_t size = size_of(y->dtype);
  recurrent_return call = {*n, data_of(y->in[WEIGHT_HH]), c->slopes, grad};
  call.input_side = tgi_scratch(tape, rows * width, size);
  call.hidden_side = is_lstm(n) ? call.input_side : tgi_scratch(tape, rows * width, size);
  call.input_sums = zeroed_scratch(tape, n->batch * width, size);
  call.hidden_sums = is_lstm(n) ? call.input_sums : zeroed_scratch(tape, n->batch * width, size);
  call.first_h = tgi_scratch(tape, state_size, size);
  call.first_c = tgi_scratch(tape, state_size, size);
  if (failed(tape)) return;
  if (is_lstm(n)) set_state(y, call.first_c, state_at(y, grad, n->time + 1));
  if (n->batch) DISPATCH(recurrent_backward, tape, y->dtype)(tape, &call);
  if (failed(tape)) return;

  const matrix input_side = row_major(call.input_side, width), hidden_side = row_major(call.hidden_side, width);
  const matrix x = row_major(data_of(y->in[X]), n->features),
               weight_ih = row_major(data_of(y->in[WEIGHT_IH]), n->features);
  multiply_into(tape, y, into[X], (product){rows, n->features, width, input_side, weight_ih});
  multiply_into(tape, y, into[WEIGHT_IH], (product){width, n->features, rows, transposed(input_side), x});
  multiply_into(tape, y, into[WEIGHT_HH],
                (product){width, n->hidden, rows, transposed(hidden_side), row_major(data_of(y), n->hidden)});
  tgi_unbroadcast(tape, call.input_sums, &TG_DIMS(n->batch, width), 1, y->in[BIAS_IH], into[BIAS_IH]);
  tgi_unbroadcast(tape, call.hidden_sums, &TG_DIMS(n->batch, width), 1, y->in[BIAS_HH], into[BIAS_HH]);
  if (into[FIRST_H].data) tgi_store(tape, y->dtype, into[FIRST_H].data, call.first_h, state_size, into[FIRST_H].add);
  if (into[FIRST_C].data) tgi_store(tape, y->dtype, into[FIRST_C].data, call.first_c, state_size, into[FIRST_C].add);
}

// ---- The same from simpler operations ----

// [batch, gates, hidden] gives [batch, hidden].
static tg_tensor gate(tg_tensor gates, int which) { return tg_select(gates, 1, which); }

static tg_tensor lstm_step(tg_tensor from_input, tg_tensor from_hidden, tg_tensor *c) {
  const tg_tensor gates = tg_add(from_input, from_hidden);
  *c = tg_add(tg_mul(tg_sigmoid(gate(gates, 1)), *c), tg_mul(tg_sigmoid(gate(gates, 0)), tg_tanh(gate(gates, 2))));
  return tg_mul(tg_sigmoid(gate(gates, 3)), tg_tanh(*c));
}

static tg_tensor gru_step(tg_tensor from_input, tg_tensor from_hidden, tg_tensor h) {
  const tg_tensor gates = tg_add(from_input, from_hidden), update = gate(gates, 1);
  const tg_tensor n = tg_tanh(tg_add(gate(from_input, 2), tg_mul(tg_sigmoid(gate(gates, 0)), gate(from_hidden, 2))));
  return tg_add(tg_mul(tg_sigmoid(tg_neg(update)), n), tg_mul(tg_sigmoid(update), h));
}

static tg_tensor first_state(tg_tape *tape, const recurrent_sizes *n, tg_dtype dtype, tg_tensor given) {
  const tg_dims shape = TG_DIMS(n->batch, n->hidden);
  return is_none(given) ? tg_zeros(tape, dtype, shape, NULL) : tg_reshape(given, shape);
}

static tg_tensor recurrent_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const recurrent_sizes *n = &((const recurrent_capture *)capture_of(y))->n;
  const tg_dims by_gate = TG_DIMS(n->batch, n->gates, n->hidden);
  tg_tensor *h = tgi_pool_take(tape, n->time + 2, sizeof *h);
  if (!h) return invalid(tape);
  tg_tensor *c = &h[n->time + 1];
  h[0] = first_state(tape, n, tg_dtype_of(in[X]), in[FIRST_H]);
  *c = first_state(tape, n, tg_dtype_of(in[X]), in[FIRST_C]);
  for (int64_t t = 0; t < n->time; t++) {
    const tg_tensor from_input = tg_reshape(tg_linear(tg_select(in[X], 0, t), in[WEIGHT_IH], in[BIAS_IH]), by_gate);
    const tg_tensor from_hidden = tg_reshape(tg_linear(h[t], in[WEIGHT_HH], in[BIAS_HH]), by_gate);
    h[t + 1] = is_lstm(n) ? lstm_step(from_input, from_hidden, c) : gru_step(from_input, from_hidden, h[t]);
  }
  const tg_tensor states = tg_stack(h, (int)state_count(n), 0);
  tgi_pool_give(tape, h);
  return states;
}

#define RECURRENT                                                                                                  \
  .shape = run_shape, .forward = run_forward, .capture_size = sizeof(recurrent_capture), .backward = run_backward, \
  .reads = INPUT(X) | INPUT(WEIGHT_IH) | INPUT(WEIGHT_HH) | RESULT, .definition = recurrent_definition,            \
  .optional = 1U << BIAS_IH | 1U << BIAS_HH | 1U << FIRST_H | 1U << FIRST_C
OPERATION(lstm_op) = {.name = "lstm", RECURRENT};
OPERATION(gru_op) = {.name = "gru", RECURRENT};

// State `index`, in the shape of the first state that was given.
static tg_tensor last_state(tg_tensor states, int64_t index, const tg_tensor *given) {
  if (!given) return TG_NONE;
  const bool has_layer_axis = !is_none(*given) && tg_shape(*given).count == 3;
  return has_layer_axis ? tg_slice(states, 0, index, index + 1, 1) : tg_select(states, 0, index);
}

static tg_tensor run_layer(tg_tape *tape, const operation *op, tg_tensor in[INPUTS], tg_tensor *h, tg_tensor *c) {
  in[FIRST_H] = h ? *h : TG_NONE;
  in[FIRST_C] = c ? *c : TG_NONE;
  const tg_tensor states =
      tgi_run(tape, op, in, INPUTS, &(recurrent_capture){.n.gates = op == &lstm_op ? LSTM_GATES : GRU_GATES});
  if (failed(tape)) return invalid(tape);
  const int64_t time = tg_shape(in[X]).at[0];
  const tg_tensor last_h = last_state(states, time, h), last_c = last_state(states, time + 1, c);
  const tg_tensor y = tg_slice(states, 0, 1, time + 1, 1);
  if (h && !failed(tape)) *h = last_h;
  if (c && !failed(tape)) *c = last_c;
  return y;
}

tg_tensor tg_lstm(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias) {
  tg_tape *tape = TAPE_OF(x, weight_ih, weight_hh);
  ENTER(tape);
  return run_layer(tape, &lstm_op, (tg_tensor[INPUTS]){x, weight_ih, weight_hh, bias}, h, c);
}

tg_tensor tg_gru(tg_tensor x, tg_tensor *h, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias_ih,
                 tg_tensor bias_hh) {
  tg_tape *tape = TAPE_OF(x, weight_ih, weight_hh);
  ENTER(tape);
  return run_layer(tape, &gru_op, (tg_tensor[INPUTS]){x, weight_ih, weight_hh, bias_ih, bias_hh}, h, NULL);
}
