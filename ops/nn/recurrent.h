// The part of an LSTM or GRU that must go step by step. recurrent.c does the products that cover all steps at once.
#pragma once

#include "engine/operation.h"

enum { X, WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, FIRST_H, FIRST_C, LENGTHS, INPUTS };
enum { LSTM_GATES = 4, GRU_GATES = 3 };
// For each unit at each step, the forward pass saves the slopes that the reverse pass multiplies by.
enum { SLOPES = 6 };

typedef struct {
  int64_t time, batch, features, hidden;
  int64_t gates;  // LSTM_GATES or GRU_GATES
} recurrent_sizes;

// Which steps of each sequence are real. At the others its state passes by unchanged.
typedef struct {
  const int64_t *lengths;  // [batch], or null if all are
  bool padding_first;
} real_steps;

static inline bool is_padding(real_steps steps, const recurrent_sizes *n, int64_t t, int64_t row) {
  return steps.lengths && (steps.padding_first ? n->time - 1 - t : t) >= steps.lengths[row];
}

typedef struct {
  recurrent_sizes n;
  real_steps steps;
  const void *weight_hh, *bias_hh;  // the bias may be null
  const void *from_input;           // [time, batch, gates hidden]: x weight_ih^T + bias_ih
  // [time + 1, batch, hidden]: h before each step and after the last, of which the first is given. An LSTM has its
  // cell state after those, which is updated in place.
  void *states;
  void *slopes;  // [time, batch, SLOPES, hidden], or null
} recurrent_run;

typedef struct {
  recurrent_sizes n;
  real_steps steps;
  const void *weight_hh, *slopes;
  const void *grad;  // of the states
  // The gradients of x weight_ih^T and of h weight_hh^T, which are one array in an LSTM: [time, batch, gates hidden].
  void *input_side, *hidden_side;
  void *input_sums, *hidden_sums;  // those summed over time, from zero
  void *first_h;                   // [batch, hidden]: the gradient of the first h
  void *first_c;                   // [batch, hidden]: enters as the gradient of the last c, and leaves as the first's
} recurrent_return;

void tgi_recurrent_c(c_writer *w, const node *y, const recurrent_sizes *n, bool padding_first);
