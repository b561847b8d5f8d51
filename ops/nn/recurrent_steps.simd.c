// LSTM and GRU, step by step. Rows of the batch never meet, so each thread takes some through all the steps.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "engine/call.h"
#include "engine/parallel.h"
#include "engine/shape.h"
#include "ops/core/row_words.h"
#include "ops/linalg/panel.h"
#include "ops/nn/recurrent.h"

// ---- One step of one row. Each array has a run of `hidden` numbers for each gate or slope. ----

// s(x), 1 - s(x) and their product s'(x), none of which loses digits where the gate saturates.
typedef struct {
  vec value, rest, slope;
} gate;

INLINE gate sigmoid_gate(vec x) {
  const vec e = v_decay(-v_abs(x)), most = 1 / (1 + e), least = e * most;
  const mask negative = v_lt(x, v_number(0));
  return (gate){v_where(negative, least, most), v_where(negative, most, least), least * most};
}

typedef struct {
  vec value, slope;
} squashed;

// tanh x and sech^2 x. In f32 one exponential serves both, with the Taylor series where 1 - e would lose digits.
INLINE squashed squash(vec x) {
  if (REAL_BITS == 64) return (squashed){v_tanh(x), v_sech2(x)};
  const vec e = v_decay(-2 * v_abs(x)), inverse = 1 / (1 + e), square = x * x;
  vec series = v_fma(v_number(-1382.0 / 155925), square, v_number(62.0 / 2835));
  series = v_fma(v_fma(series, square, v_number(-17.0 / 315)), square, v_number(2.0 / 15));
  series = v_fma(v_fma(series, square, v_number(-1.0 / 3)), square * x, x);
  const vec value = v_where(v_lt(square, v_number(0.125)), series, v_copysign((1 - e) * inverse, x));
  return (squashed){value, 4 * e * inverse * inverse};
}

// The units from j on, or `count` of them.
typedef struct {
  int64_t j, count, hidden, padded;
} units;
INLINE vec get(units u, const real *array, int run) { return v_load_part(array + run * u.hidden + u.j, u.count); }
INLINE vec get_padded(units u, const real *array, int run) { return v_load(array + run * u.padded + u.j); }
INLINE void set(units u, real *array, int run, vec x) { v_store_part(array + run * u.hidden + u.j, x, u.count); }

typedef struct {
  const real *from_input, *from_hidden;  // the second is padded
  const real *h;
  real *next_h, *c, *slopes;
} forward_row;

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, CELL_BY_CELL, H_BY_CELL };

INLINE void lstm_cell(units u, forward_row r) {
#define TOTAL(which) (get(u, r.from_input, which) + get_padded(u, r.from_hidden, which))
  const gate i = sigmoid_gate(TOTAL(INPUT_GATE)), f = sigmoid_gate(TOTAL(FORGET_GATE));
  const squashed g = squash(TOTAL(CANDIDATE));
#undef TOTAL
  const vec old_c = get(u, r.c, 0);
  set(u, r.c, 0, v_fma(f.value, old_c, i.value * g.value));
  if (!r.slopes) return;
  set(u, r.slopes, INPUT_GATE, g.value * i.slope);  // these are all slopes of c
  set(u, r.slopes, FORGET_GATE, old_c * f.slope);
  set(u, r.slopes, CANDIDATE, i.value * g.slope);
  set(u, r.slopes, CELL_BY_CELL, f.value);
}

// A pass of its own: after the one above, it would make a chain too long for the processor to overlap.
INLINE void lstm_output(units u, forward_row r) {
  const gate o = sigmoid_gate(get(u, r.from_input, OUTPUT_GATE) + get_padded(u, r.from_hidden, OUTPUT_GATE));
  const squashed c = squash(get(u, r.c, 0));
  set(u, r.next_h, 0, o.value * c.value);
  if (!r.slopes) return;
  set(u, r.slopes, OUTPUT_GATE, c.value * o.slope);
  set(u, r.slopes, H_BY_CELL, o.value * c.slope);
}

enum { RESET_GATE, UPDATE_GATE, NEW_FROM_INPUT, NEW_FROM_HIDDEN, H_BY_H };

INLINE void gru_forward(units u, forward_row r) {
  const gate reset = sigmoid_gate(get(u, r.from_input, RESET_GATE) + get_padded(u, r.from_hidden, RESET_GATE));
  const gate z = sigmoid_gate(get(u, r.from_input, UPDATE_GATE) + get_padded(u, r.from_hidden, UPDATE_GATE));
  const vec recalled = get_padded(u, r.from_hidden, NEW_FROM_INPUT), h = get(u, r.h, 0);
  const squashed n = squash(v_fma(reset.value, recalled, get(u, r.from_input, NEW_FROM_INPUT)));
  set(u, r.next_h, 0, v_fma(z.value, h, z.rest * n.value));
  if (!r.slopes) return;
  const vec through_n = z.rest * n.slope;
  set(u, r.slopes, RESET_GATE, through_n * recalled * reset.slope);
  set(u, r.slopes, UPDATE_GATE, (h - n.value) * z.slope);
  set(u, r.slopes, NEW_FROM_INPUT, through_n);
  set(u, r.slopes, NEW_FROM_HIDDEN, through_n * reset.value);
  set(u, r.slopes, H_BY_H, z.value);
}

typedef struct {
  const real *slopes, *grad;
  real *h, *c;  // the gradients that come back from the next step, and go on to the last; the first is padded
  real *input_side, *hidden_side, *input_sums, *hidden_sums;
} backward_row;

INLINE void set_and_sum(units u, real *array, real *sums, int run, vec x) {
  set(u, array, run, x);
  set(u, sums, run, get(u, sums, run) + x);
}

INLINE void lstm_backward(units u, backward_row r) {
  const vec h = get(u, r.grad, 0) + get_padded(u, r.h, 0), c = v_fma(h, get(u, r.slopes, H_BY_CELL), get(u, r.c, 0));
#pragma GCC unroll 4
  for (int i = 0; i < LSTM_GATES; i++) {
    set_and_sum(u, r.input_side, r.input_sums, i, (i == OUTPUT_GATE ? h : c) * get(u, r.slopes, i));
  }
  set(u, r.c, 0, c * get(u, r.slopes, CELL_BY_CELL));
  v_store(r.h + u.j, v_number(0));
}

INLINE void gru_backward(units u, backward_row r) {
  const vec h = get(u, r.grad, 0) + get_padded(u, r.h, 0);
#pragma GCC unroll 3
  for (int i = 0; i < GRU_GATES; i++) {
    set_and_sum(u, r.input_side, r.input_sums, i, h * get(u, r.slopes, i));
    set_and_sum(u, r.hidden_side, r.hidden_sums, i, h * get(u, r.slopes, i == NEW_FROM_INPUT ? NEW_FROM_HIDDEN : i));
  }
  v_store(r.h + u.j, h * get(u, r.slopes, H_BY_H));
}

static void pass_by(const recurrent_sizes *n, backward_row r) {
  for (int64_t j = 0; j < n->hidden; j++) r.h[j] += r.grad[j];
  memset(r.input_side, 0, (size_t)(n->gates * n->hidden) * sizeof(real));
  memset(r.hidden_side, 0, (size_t)(n->gates * n->hidden) * sizeof(real));
}

// ---- A group of rows through all the steps ----

enum { MOST_ROWS = 8 * TILE_ROWS };

typedef struct {
  const void *call;
  recurrent_sizes n;
  int64_t panels, padded;  // `hidden`, in whole panels
  int64_t rows, groups;
  int threads;
  // A step multiplies [rows, depth] by weight_hh, giving [rows, runs, padded].
  int64_t depth, runs;
  real *packed;    // weight_hh as [runs, panels, depth, PANEL]
  real *bias;      // [runs, padded]
  real *products;  // one for each thread
  int64_t *a_rows, *a_columns, *c_rows;
} plan;

static bool plan_steps(tg_tape *tape, plan *p, int64_t depth, int64_t runs) {
  const recurrent_sizes *n = &p->n;
  p->panels = ceil_div(n->hidden, PANEL);
  p->padded = p->panels * PANEL;
  const double terms = (double)(n->time * n->batch) * (double)(n->gates * n->hidden * n->hidden);
  p->threads = tgi_threads_for(n->batch, terms / (4 * LANES));
  p->rows = ceil_div(n->batch, ceil_div(n->batch, p->threads * MOST_ROWS) * p->threads);
  p->groups = ceil_div(n->batch, p->rows);
  p->depth = depth;
  p->runs = runs;
  p->packed = tgi_scratch(tape, runs * p->padded * depth, sizeof(real));
  p->products = tgi_scratch(tape, p->threads * p->rows * runs * p->padded, sizeof(real));
  p->a_rows = offset_table(tape, 1, 0, p->rows, depth);
  p->a_columns = offset_table(tape, 1, 0, depth, 1);
  p->c_rows = offset_table(tape, 1, 0, p->rows, runs * p->panels);
  return !failed(tape);
}

INLINE int64_t panel_width(const plan *p, int64_t index) {
  return smaller(PANEL, p->n.hidden - index % p->panels * PANEL);
}

// products = a weight + bias; or with no bias, products += a weight.
static void multiply_step(const plan *p, real *products, const real *a, int64_t rows) {
  for (int64_t i = 0; i < p->runs * p->panels; i++) {
    multiply_gathered(&(gathered_product){rows, p->depth, panel_width(p, i), a, p->a_rows, p->a_columns,
                                          p->packed + i * p->depth * PANEL, products + i * PANEL, p->c_rows,
                                          p->bias ? p->bias + i * PANEL : NULL});
  }
}

#define FOR_UNITS(p, step, row) FOR_EACH_VECTOR(n.hidden, step((units){i, left, n.hidden, (p)->padded}, row);)

static void forward_group(void *context, int64_t group, int thread) {
  const plan *p = context;
  const recurrent_run *call = p->call;
  const recurrent_sizes n = p->n;
  const int64_t first = group * p->rows, rows = smaller(p->rows, n.batch - first), step_size = n.batch * n.hidden;
  real *products = p->products + thread * p->rows * n.gates * p->padded, *states = call->states;
  for (int64_t t = 0; t < n.time; t++) {
    multiply_step(p, products, states + t * step_size + first * n.hidden, rows);
    for (int64_t r = 0; r < rows; r++) {
      const int64_t at = t * step_size + (first + r) * n.hidden;
      forward_row row = {(const real *)call->from_input + at * n.gates, products + r * n.gates * p->padded, states + at,
                         states + at + step_size, .slopes = call->slopes ? (real *)call->slopes + at * SLOPES : NULL};
      if (is_padding(call->steps, &n, t, first + r)) {
        memcpy(row.next_h, row.h, (size_t)n.hidden * sizeof(real));
      } else if (n.gates == LSTM_GATES) {
        row.c = states + (n.time + 1) * step_size + (first + r) * n.hidden;
        FOR_UNITS(p, lstm_cell, row);
        FOR_UNITS(p, lstm_output, row);
      } else {
        FOR_UNITS(p, gru_forward, row);
      }
    }
  }
}

KERNEL(recurrent_forward)(tg_tape *tape, const recurrent_run *call) {
  const int64_t hidden = call->n.hidden, gates = call->n.gates;
  const real *weight = call->weight_hh, *bias = call->bias_hh;
  plan p = {call, call->n};
  if (!plan_steps(tape, &p, hidden, gates)) return;
  p.bias = tgi_scratch(tape, gates * p.padded, sizeof(real));
  if (!p.bias) return;
  memset(p.bias, 0, (size_t)(gates * p.padded) * sizeof(real));
  for (int64_t i = 0; i < gates * p.panels; i++) {
    const int64_t first = i / p.panels * hidden + i % p.panels * PANEL;
    into_panel(tape, p.packed + i * hidden * PANEL, weight + first * hidden, hidden, panel_width(&p, i), hidden);
    if (bias) memcpy(p.bias + i * PANEL, bias + first, (size_t)panel_width(&p, i) * sizeof(real));
  }
  tgi_parallel(p.threads, p.groups, forward_group, &p);
}

static void backward_group(void *context, int64_t group, int thread) {
  const plan *p = context;
  const recurrent_return *call = p->call;
  const recurrent_sizes n = p->n;
  const int64_t first = group * p->rows, rows = smaller(p->rows, n.batch - first), step_size = n.batch * n.hidden;
  const real *grad = call->grad;
  real *h = memset(p->products + thread * p->rows * p->padded, 0, (size_t)(rows * p->padded) * sizeof(real));
  for (int64_t t = n.time - 1; t >= 0; t--) {
    for (int64_t r = 0; r < rows; r++) {
      const int64_t own = (first + r) * n.hidden, at = t * step_size + own;
      const backward_row row = {(const real *)call->slopes + at * SLOPES,
                                grad + at + step_size,
                                h + r * p->padded,
                                (real *)call->first_c + own,
                                (real *)call->input_side + at * n.gates,
                                (real *)call->hidden_side + at * n.gates,
                                (real *)call->input_sums + own * n.gates,
                                (real *)call->hidden_sums + own * n.gates};
      if (is_padding(call->steps, &n, t, first + r)) {
        pass_by(&n, row);
      } else if (n.gates == LSTM_GATES) {
        FOR_UNITS(p, lstm_backward, row);
      } else {
        FOR_UNITS(p, gru_backward, row);
      }
    }
    multiply_step(p, h, (const real *)call->hidden_side + (t * step_size + first * n.hidden) * n.gates, rows);
  }
  for (int64_t r = 0; r < rows; r++) {
    const int64_t own = (first + r) * n.hidden;
    for (int64_t j = 0; j < n.hidden; j++) ((real *)call->first_h)[own + j] = grad[own + j] + h[r * p->padded + j];
  }
}

KERNEL(recurrent_backward)(tg_tape *tape, const recurrent_return *call) {
  const int64_t hidden = call->n.hidden, depth = call->n.gates * hidden;
  plan p = {call, call->n};
  if (!plan_steps(tape, &p, depth, 1)) return;
  for (int64_t k = 0; k < depth; k++) {
    const real *row = (const real *)call->weight_hh + k * hidden;
    for (int64_t j = 0; j < p.padded; j += LANES) {
      const vec part = j < hidden ? v_load_part(row + j, hidden - j) : v_number(0);
      v_store(p.packed + (j / PANEL * depth + k) * PANEL + j % PANEL, part);
    }
  }
  tgi_parallel(p.threads, p.groups, backward_group, &p);
}

#endif
