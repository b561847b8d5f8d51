// LSTM and GRU. One node holds every state, laid out as in recurrent.h, and the public results are parts of it.
#include "ops/nn/recurrent.h"

#include <inttypes.h>
#include <string.h>

#include "engine/simd/dispatch.h"
#include "engine/walk.h"
#include "ops/core/run.h"
#include "ops/linalg/gemm.h"

KERNEL_TABLE(recurrent_forward, tg_tape *, const recurrent_run *);
KERNEL_TABLE(recurrent_backward, tg_tape *, const recurrent_return *);

typedef struct {
  recurrent_sizes n;      // all but the gates are saved
  int64_t padding_first;  // as it is once the sequences have been flipped
  void *slopes;           // saved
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
  const char *const names[] = {"x",       "weight_ih", "weight_hh", is_lstm(n) ? "bias" : "bias_ih",
                               "bias_hh", "h",         "c",         "lengths"};
  const tg_dims bias = TG_DIMS(weight->at[0]), state = TG_DIMS(n->batch, n->hidden);
  const tg_dims expected[] = {
      *x, TG_DIMS(weight->at[0], n->features), *weight, bias, bias, state, state, TG_DIMS(n->batch)};
  for (int i = 0; i < INPUTS; i++) {
    const tg_dims *shape = shape_of(y->in[i]);
    if (is_absent(y->in[i]) || tgi_same_shape(shape, &expected[i])) continue;
    if ((i == FIRST_H || i == FIRST_C) && tgi_same_shape(shape, &TG_DIMS(1, n->batch, n->hidden))) continue;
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

// It fails the tape for a bad length, or if memory runs out.
static real_steps steps_of(tg_tape *tape, const node *y) {
  const recurrent_capture *c = capture_of(y);
  const node *given = y->in[LENGTHS];
  int64_t *lengths = is_absent(given) ? NULL : tgi_scratch(tape, c->n.batch, sizeof *lengths);
  if (lengths) tgi_convert(lengths, TG_I64, data_of(given), given->dtype, c->n.batch);
  for (int64_t i = 0; lengths && i < c->n.batch && !failed(tape); i++) {
    if (lengths[i] >= 0 && lengths[i] <= c->n.time) continue;
    tgi_fail(tape, TG_ERROR_INDEX, "sequence %" PRId64 " has length %" PRId64 ", but x %s allows 0 to %" PRId64, i,
             lengths[i], SHAPE_TEXT(shape_of(y->in[X])), c->n.time);
  }
  return (real_steps){lengths, c->padding_first};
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
  const real_steps steps = steps_of(tape, y);
  if (failed(tape) || !n->batch) return;
  set_state(y, data_of(y), data_of(y->in[FIRST_H]));
  if (is_lstm(n)) set_state(y, state_at(y, data_of(y), n->time + 1), data_of(y->in[FIRST_C]));
  const matrix x = row_major(data_of(y->in[X]), n->features),
               weight = row_major(data_of(y->in[WEIGHT_IH]), n->features);
  tgi_multiply(tape, dtype,
               &(product){rows, width, n->features, x, transposed(weight), from_input, width, data_of(y->in[BIAS_IH])});
  const recurrent_run call = {*n,         steps,    data_of(y->in[WEIGHT_HH]), data_of(y->in[BIAS_HH]), from_input,
                              data_of(y), c->slopes};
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
  recurrent_return call = {*n, steps_of(tape, y), data_of(y->in[WEIGHT_HH]), c->slopes, grad};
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

// [time, batch, 1]: true at the real steps.
static tg_tensor real_mask(tg_tensor lengths, int64_t time, bool padding_first) {
  const tg_tensor steps = padding_first ? tg_arange(lengths.tape, TG_I32, (double)time - 1, -1, -1)
                                        : tg_arange(lengths.tape, TG_I32, 0, (double)time, 1);
  return tg_lt(tg_reshape(steps, TG_DIMS(time, 1, 1)), tg_unsqueeze(lengths, 1));
}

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
  const recurrent_capture *given = capture_of(y);
  const recurrent_sizes *n = &given->n;
  const tg_tensor is_real = is_none(in[LENGTHS]) ? TG_NONE : real_mask(in[LENGTHS], n->time, given->padding_first);
  const tg_dims by_gate = TG_DIMS(n->batch, n->gates, n->hidden);
  tg_tensor *h = tgi_pool_take(tape, n->time + 2, sizeof *h);
  if (!h) return invalid(tape);
  tg_tensor *c = &h[n->time + 1];
  h[0] = first_state(tape, n, tg_dtype_of(in[X]), in[FIRST_H]);
  *c = first_state(tape, n, tg_dtype_of(in[X]), in[FIRST_C]);
  for (int64_t t = 0; t < n->time; t++) {
    const tg_tensor from_input = tg_reshape(tg_linear(tg_select(in[X], 0, t), in[WEIGHT_IH], in[BIAS_IH]), by_gate);
    const tg_tensor from_hidden = tg_reshape(tg_linear(h[t], in[WEIGHT_HH], in[BIAS_HH]), by_gate);
    const tg_tensor old_c = *c;
    h[t + 1] = is_lstm(n) ? lstm_step(from_input, from_hidden, c) : gru_step(from_input, from_hidden, h[t]);
    if (is_none(is_real)) continue;
    const tg_tensor moves = tg_select(is_real, 0, t);
    h[t + 1] = tg_where(moves, h[t + 1], h[t]);
    if (is_lstm(n)) *c = tg_where(moves, *c, old_c);
  }
  const tg_tensor states = tg_stack(h, (int)state_count(n), 0);
  tgi_pool_give(tape, h);
  return states;
}

static void recurrent_c(c_writer *w, const node *y) {
  const recurrent_capture *c = capture_of(y);
  tgi_recurrent_c(w, y, &c->n, c->padding_first);
}

#define RECURRENT                                                                                                  \
  .capture_size = sizeof(recurrent_capture), .shape = run_shape, .forward = run_forward, .backward = run_backward, \
  .reads = INPUT(X) | INPUT(WEIGHT_IH) | INPUT(WEIGHT_HH) | INPUT(LENGTHS) | RESULT,                               \
  .definition = recurrent_definition, .write_c = recurrent_c, .unpromoted = INPUT(LENGTHS),                        \
  .optional = INPUT(BIAS_IH) | INPUT(BIAS_HH) | INPUT(FIRST_H) | INPUT(FIRST_C) | INPUT(LENGTHS),                  \
  .refuses_values = true
OPERATION(lstm_op) = {.name = "lstm", RECURRENT};
OPERATION(gru_op) = {.name = "gru", RECURRENT};

// State `index`, in the shape of the first state that was given.
static tg_tensor last_state(tg_tensor states, int64_t index, const tg_tensor *given) {
  if (!given) return TG_NONE;
  const bool has_layer_axis = !is_none(*given) && tg_shape(*given).count == 3;
  return has_layer_axis ? tg_slice(states, 0, index, index + 1, 1) : tg_select(states, 0, index);
}

// Where x's steps are real, or TG_NONE if all are. An x of the wrong rank is left for the operation to refuse.
static tg_tensor checked_mask(tg_tape *tape, tg_tensor x, tg_tensor lengths) {
  const node *given = is_none(lengths) ? NULL : node_of(tape, lengths), *steps = node_of(tape, x);
  if (!given || !steps || shape_of(steps)->count != 3) return TG_NONE;
  if (!is_integer(given->dtype)) {
    return tgi_fail(tape, TG_ERROR_DTYPE, "lengths must be integers, and these are %s; convert them with tg_cast",
                    tg_dtype_name(given->dtype));
  }
  if (!tgi_same_shape(shape_of(given), &TG_DIMS(shape_of(steps)->at[1]))) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "lengths %s must be [batch], where x %s is [time, batch, features]",
                    SHAPE_TEXT(shape_of(given)), SHAPE_TEXT(shape_of(steps)));
  }
  return real_mask(lengths, shape_of(steps)->at[0], false);
}

static tg_tensor without_padding(tg_tensor is_real, tg_tensor x) {
  return is_none(is_real) ? x : tg_where(is_real, x, tgi_number(x.tape, tg_dtype_of(x), 0));
}

// Backwards is forwards over the flipped batch, whose padding then comes first.
static tg_tensor run_layer(tg_tape *tape, const operation *op, tg_tensor in[INPUTS], tg_tensor *h, tg_tensor *c,
                           tg_recurrent_options options) {
  const tg_tensor is_real = checked_mask(tape, in[X], options.lengths);
  in[X] = without_padding(is_real, in[X]);
  if (options.reverse) in[X] = tg_flip(in[X], TG_DIMS(0));
  in[FIRST_H] = h ? *h : TG_NONE;
  in[FIRST_C] = c ? *c : TG_NONE;
  in[LENGTHS] = options.lengths;
  const recurrent_capture capture = {{.gates = op == &lstm_op ? LSTM_GATES : GRU_GATES}, options.reverse};
  const tg_tensor states = tgi_run(tape, op, in, INPUTS, &capture);
  if (failed(tape)) return invalid(tape);
  const int64_t time = tg_shape(in[X]).at[0];
  const tg_tensor last_h = last_state(states, time, h), last_c = last_state(states, time + 1, c);
  const tg_tensor y = without_padding(
      is_real, options.reverse ? tg_slice(states, 0, time, 0, -1) : tg_slice(states, 0, 1, time + 1, 1));
  if (h && !failed(tape)) *h = last_h;
  if (c && !failed(tape)) *c = last_c;
  return y;
}

tg_tensor tg_lstm_with(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_tensor weight_ih, tg_tensor weight_hh,
                       tg_tensor bias, tg_recurrent_options options) {
  tg_tape *tape = TAPE_OF(x, weight_ih, weight_hh);
  ENTER(tape);
  return run_layer(tape, &lstm_op, (tg_tensor[INPUTS]){x, weight_ih, weight_hh, bias}, h, c, options);
}

tg_tensor tg_lstm(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias) {
  ENTER(TAPE_OF(x, weight_ih, weight_hh));
  return tg_lstm_with(x, h, c, weight_ih, weight_hh, bias, (tg_recurrent_options){0});
}

tg_tensor tg_gru_with(tg_tensor x, tg_tensor *h, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias_ih,
                      tg_tensor bias_hh, tg_recurrent_options options) {
  tg_tape *tape = TAPE_OF(x, weight_ih, weight_hh);
  ENTER(tape);
  return run_layer(tape, &gru_op, (tg_tensor[INPUTS]){x, weight_ih, weight_hh, bias_ih, bias_hh}, h, NULL, options);
}

tg_tensor tg_gru(tg_tensor x, tg_tensor *h, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias_ih,
                 tg_tensor bias_hh) {
  ENTER(TAPE_OF(x, weight_ih, weight_hh));
  return tg_gru_with(x, h, weight_ih, weight_hh, bias_ih, bias_hh, (tg_recurrent_options){0});
}
