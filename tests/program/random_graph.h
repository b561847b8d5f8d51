// Seeded random graphs over tensors large enough to be fused, with broadcasts, windows, sums and products.
#pragma once

#include "tapegrad.h"

enum { GRAPH_INPUTS = 3, GRAPH_OUTPUTS = 3 + GRAPH_INPUTS };

typedef struct {
  tg_tape *tape;
  uint64_t seed;
  tg_dtype dtype;
  tg_dims shapes[GRAPH_INPUTS];
  int calls;
} random_graph;

random_graph new_graph(tg_tape *tape, uint64_t seed, tg_dtype dtype);
// New variables, from the tape's random numbers.
void make_graph_inputs(const random_graph *graph, tg_tensor *inputs);
// A tg_procedure whose context is the graph. It gives two of its tensors, a loss, and the inputs' gradients.
void run_graph(const tg_tensor *inputs, tg_tensor *outputs, void *context);
