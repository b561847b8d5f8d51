#include "tests/ops/cases/case.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "engine/call.h"
#include "engine/dtype.h"
#include "engine/shape.h"
#include "tapegrad.h"

enum { MAX_CASES = 2048 };
static const op_case *registered[MAX_CASES];
static int registered_count;

void register_cases(const op_case *cases, int count) {
  const char *filter = getenv("CASE");
  if (registered_count + count > MAX_CASES) abort();
  for (int i = 0; i < count; i++) {
    if (!filter || strstr(cases[i].function, filter)) registered[registered_count++] = &cases[i];
  }
}

int case_count(void) { return registered_count; }
const op_case *case_at(int index) { return registered[index]; }

bool has_case(const char *function) {
  for (int i = 0; i < case_count(); i++) {
    if (strcmp(case_at(i)->function, function) == 0) return true;
  }
  return false;
}

long double element_of(const plain *in, const int64_t *at) {
  int64_t index = 0;
  for (int axis = 0; axis < in->shape.count; axis++) {
    if (at[axis] < 0 || at[axis] >= in->shape.at[axis]) return NAN;
    index = index * in->shape.at[axis] + at[axis];
  }
  return in->values[index];
}

static int64_t draw_between(tg_tape *tape, int low, int high) {
  return (int64_t)tg_item(tg_uniform(tape, TG_I64, TG_NO_DIMS, low, high + 1));
}

tg_dims sample_shape(const sample *s, const char *sizes) {
  tg_dims shape = {0};
  for (const char *at = sizes; *at;) {
    char *end;
    int64_t term = strtol(at, &end, 10);
    if (end == at) term = 1;
    for (at = end; isalpha(*at); at++) term *= s->letters[(int)*at];
    shape.at[shape.count] += term;
    if (*at != '+') shape.count++;
    if (*at) at++;
  }
  return shape;
}

// `full` with some leading axes dropped and some others of size 1; in even samples, `full` itself.
static tg_dims draw_broadcast_shape(tg_tape *tape, const tg_dims *full, uint64_t seed) {
  if (seed % 2 == 0) return *full;
  tg_dims shape = {0};
  for (int axis = (int)(draw_between(tape, 0, 1) * draw_between(tape, 0, full->count)); axis < full->count; axis++) {
    shape.at[shape.count++] = draw_between(tape, 0, 2) ? full->at[axis] : 1;
  }
  return shape;
}

static const double *draw_values(tg_tape *tape, const sample *s, const case_input *input, tg_dims shape) {
  const bool has_range = input->low != 0 || input->high != 0;
  tg_tensor values;
  if (input->kind == INDICES || input->kind == BOOLS) {
    values = tg_uniform(tape, TG_I64, shape, 0, input->kind == BOOLS ? 2 : (double)sample_shape(s, input->below).at[0]);
  } else {
    values = tg_uniform(tape, input->whole ? TG_I64 : TG_F32, shape, has_range ? input->low : -2,
                        has_range ? input->high : 2);
  }
  return tg_data_f64(tg_cast(values, TG_F64));
}

sample draw_sample(tg_tape *tape, const op_case *of, uint64_t seed) {
  sample s = {.of = of};
  tg_tape_seed(tape, seed);
  for (int letter = 'a'; letter <= 'z'; letter++) {
    s.letters[letter] = draw_between(tape, seed ? 1 : 2, 4);
    s.letters[toupper(letter)] = seed ? draw_between(tape, 1, 37) : 37 - 2 * (letter % 10);  // odd: always a tail
  }
  static const char *const FULL_SHAPES[] = {"A", "a b A", "", "a A", "a A", "A a"};
  const tg_dims full = sample_shape(&s, FULL_SHAPES[seed % 6]);
  for (; s.count < MAX_CASE_INPUTS && of->inputs[s.count].shape; s.count++) {
    const case_input *input = &of->inputs[s.count];
    const tg_dims shape =
        *input->shape == '*' ? draw_broadcast_shape(tape, &full, seed) : sample_shape(&s, input->shape);
    s.in[s.count] = (plain){shape, tgi_span(&shape, 0, shape.count), draw_values(tape, &s, input, shape)};
  }
  return s;
}

tg_tensor make_input(tg_tape *tape, const sample *s, int i, tg_dtype dtype) {
  const input_kind kind = s->of->inputs[i].kind;
  const tg_tensor values = tg_constant(tape, TG_F64, s->in[i].shape, s->in[i].values);
  const tg_tensor x = tg_cast(values, kind == INDICES ? TG_I64 : kind == BOOLS ? TG_BOOL : dtype);
  return kind == FLOATS && is_float(dtype) ? tg_variable_from(x) : x;
}

void make_inputs(tg_tape *tape, const sample *s, tg_dtype dtype, tg_tensor *in) {
  for (int i = 0; i < s->count; i++) in[i] = make_input(tape, s, i, dtype);
}

tg_tensor run_case(tg_tape *tape, const op_case *of, const tg_tensor *in) {
  const random_stream before = tape->random;
  tg_tape_seed(tape, 1);
  const tg_tensor y = call_case(of, in);
  tape->random = before;
  return y;
}

void case_and_gradients(tg_tape *tape, const sample *s, int order, const tg_tensor *inputs, tg_tensor *outputs,
                        tg_tensor *slopes) {
  const tg_tensor y = outputs[0] = call_case(s->of, inputs);
  if (order == 0 || tg_dtype_of(y) < TG_F16) return;
  tg_tensor loss = tg_sum(tg_mul(y, tg_uniform(tape, tg_dtype_of(y), tg_shape(y), 0.5, 1.5)));
  bool has_variable = false;
  for (int i = 0; i < s->count; i++) {
    if (is_case_variable(s, i)) loss = tg_add(loss, tg_sum(tg_square(inputs[i])));
    has_variable |= is_case_variable(s, i);
  }
  const tg_tensor first = loss;
  for (int i = 0; i < s->count && order == 2; i++) {
    if (!is_case_variable(s, i)) continue;
    const tg_tensor slope = tg_derivative(first, inputs[i]);
    if (slopes) slopes[i] = slope;
    loss = tg_add(loss, tg_sum(tg_square(slope)));
  }
  if (has_variable) tg_backward(loss);
  for (int i = 0; i < s->count; i++) {
    if (is_case_variable(s, i)) outputs[1 + i] = tg_grad(inputs[i]);
  }
  tg_zero_grad(tape);
}
