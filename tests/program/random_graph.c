#include "tests/program/random_graph.h"

enum { MOST_TENSORS = 24, MOST_ELEMENTS = 12000 };

typedef struct {
  const random_graph *graph;
  uint64_t state;
  tg_tensor tensors[MOST_TENSORS];
  int count;
} builder;

static int below(uint64_t *state, int64_t end) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (int)((*state >> 33) % (uint64_t)end);
}

random_graph new_graph(tg_tape *tape, uint64_t seed, tg_dtype dtype) {
  static const int64_t SHAPES[][3] = {{2, 3, 4},    {6, 10, 7}, {2, 4, 300}, {40, 16, 3}, {3, 700, 2},
                                      {1, 2, 2500}, {8, 8, 8},  {5, 33, 17}, {12, 2, 64}};
  uint64_t state = seed * 977 + 5;
  const int64_t *sizes = SHAPES[below(&state, sizeof SHAPES / sizeof *SHAPES)];
  random_graph graph = {tape, seed, dtype};
  for (int i = 0; i < GRAPH_INPUTS; i++) {
    graph.shapes[i].count = 3;
    for (int axis = 0; axis < 3; axis++) graph.shapes[i].at[axis] = i && below(&state, 3) == 0 ? 1 : sizes[axis];
  }
  return graph;
}

void make_graph_inputs(const random_graph *graph, tg_tensor *inputs) {
  for (int i = 0; i < GRAPH_INPUTS; i++)
    inputs[i] = tg_variable_from(tg_uniform(graph->tape, graph->dtype, graph->shapes[i], -1, 1));
}

// Mostly a recent one.
static tg_tensor pick(builder *b) {
  const int back = below(&b->state, below(&b->state, 3) ? 2 : b->count);
  return b->tensors[b->count - 1 - back];
}

// Another tensor that broadcasts with x; at worst, x itself.
static tg_tensor partner_of(builder *b, tg_tensor x) {
  const tg_dims own = tg_shape(x);
  for (int tries = 0; tries < 8; tries++) {
    const tg_tensor other = b->tensors[below(&b->state, b->count)];
    const tg_dims shape = tg_shape(other);
    int64_t elements = 1;
    for (int axis = 0; axis < 3; axis++) {
      const int64_t mine = own.at[axis], theirs = shape.at[axis];
      elements *= mine == theirs || theirs == 1 ? mine : mine == 1 ? theirs : MOST_ELEMENTS + 1;
    }
    if (elements <= MOST_ELEMENTS) return other;
  }
  return x;
}

static tg_tensor elementwise(builder *b, tg_tensor x) {
  static tg_tensor (*const UNARY[])(tg_tensor) = {tg_tanh, tg_sin, tg_sigmoid, tg_neg, tg_gelu, tg_silu, tg_atan};
  static tg_tensor (*const BINARY[])(tg_tensor, tg_tensor) = {tg_add, tg_add, tg_sub, tg_mul, tg_mul, tg_logaddexp};
  const int kind = below(&b->state, 10);
  if (kind < 3) return UNARY[below(&b->state, sizeof UNARY / sizeof *UNARY)](x);
  if (kind == 3) return tg_mul_scalar(x, 0.25 * (1 + below(&b->state, 3)));
  const tg_tensor other = partner_of(b, x);
  if (kind == 4) return tg_where(tg_gt_scalar(tg_uniform(x.tape, TG_F32, tg_shape(x), 0, 1), 0.5), x, other);
  return BINARY[below(&b->state, sizeof BINARY / sizeof *BINARY)](kind % 2 ? x : other, kind % 2 ? other : x);
}

static tg_tensor halves(builder *b, tg_tensor x, int axis) {
  const int64_t half = tg_shape(x).at[axis] / 2;
  if (!half) return x;
  const tg_tensor left = tg_slice(x, axis, 0, half, 1), right = tg_slice(x, axis, half, 2 * half, 1);
  if (below(&b->state, 2)) return tg_mul(tg_tanh(left), right);
  const tg_tensor parts[] = {tg_sub(left, right), tg_mul(left, right)};
  return tg_concat(parts, 2, axis);
}

static tg_tensor moved(builder *b, tg_tensor x) {
  const tg_dims shape = tg_shape(x);
  const int axis = below(&b->state, 3);
  const int64_t start = below(&b->state, shape.at[axis]);
  switch (below(&b->state, 8)) {
    case 0:
      return tg_transpose(x, axis, (axis + 1) % 3);
    case 1:
      return tg_slice(x, axis, start / 2, shape.at[axis], 1 + below(&b->state, 2));
    case 2:
      return tg_unsqueeze(tg_select(x, axis, start), axis);
    case 3:
      return tg_reshape(x, TG_DIMS(shape.at[axis], shape.at[(axis + 2) % 3], shape.at[(axis + 1) % 3]));
    case 4:
      return tg_flip(x, TG_DIMS(axis));
    case 5:
      return tg_numel(x) > MOST_ELEMENTS / 2 ? x : tg_concat((const tg_tensor[]){x, tg_sin(x)}, 2, axis);
    default:
      return halves(b, x, axis);
  }
}

static tg_tensor mixed(builder *b, tg_tensor x) {
  const int axis = below(&b->state, 3);
  const int64_t height = tg_shape(x).at[1], width = tg_shape(x).at[2];
  switch (below(&b->state, 8)) {
    case 0:
      return tg_mul_scalar(tg_sum_over(x, TG_DIMS(axis), true), 1 / (double)tg_shape(x).at[axis]);
    case 1:
      return tg_mean_over(x, TG_DIMS(axis, (axis + 1) % 3), true);
    case 2:
      return tg_sub(x, tg_mean_over(x, TG_DIMS(axis), true));
    case 3:
      return tg_softmax(x, axis);
    case 4:
      return tg_dropout(x, 0.25, true);
    case 5:
      return tg_cast(tg_sin(tg_cast(x, TG_F64)), b->graph->dtype);
    case 6:
      return tg_detach(x);
    default: {
      if (width > 40 || height > 40) return x;
      const tg_tensor columns = tg_transpose(x, 1, 2);
      return tg_div_scalar(tg_matmul(x, tg_matmul(columns, tg_tanh(x))), (double)(width * height));
    }
  }
}

void run_graph(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  random_graph *graph = context;
  graph->calls++;
  builder b = {graph, graph->seed * 31 + 7};
  for (; b.count < GRAPH_INPUTS; b.count++) b.tensors[b.count] = inputs[GRAPH_INPUTS - 1 - b.count];
  for (const int end = 6 + below(&b.state, MOST_TENSORS - 6); b.count < end; b.count++) {
    const int kind = below(&b.state, 10);
    const tg_tensor x = pick(&b);
    b.tensors[b.count] = kind < 6 ? elementwise(&b, x) : kind < 8 ? moved(&b, x) : mixed(&b, x);
  }
  outputs[0] = b.tensors[below(&b.state, b.count)];
  outputs[1] = b.tensors[b.count - 1];
  tg_tensor loss = tg_mean(tg_square(outputs[1]));
  loss = tg_add(loss, tg_mean(tg_sin(pick(&b))));
  for (int i = 0; i < GRAPH_INPUTS; i++) loss = tg_add(loss, tg_mean(tg_exp(inputs[i])));
  if (below(&b.state, 4) == 0) loss = tg_add(loss, tg_sum(tg_square(tg_derivative(loss, inputs[0]))));
  tg_backward(outputs[2] = loss);
  for (int i = 0; i < GRAPH_INPUTS; i++) outputs[3 + i] = tg_grad(inputs[i]);
  tg_zero_grad(graph->tape);
}
