// The test inputs of operations. The value, gradient and PyTorch tests all draw their samples from these.
#pragma once

#include <math.h>

#include "tapegrad/ops.h"

enum { MAX_CASE_INPUTS = 8 };

typedef enum {
  FLOATS,     // variables, uniform in [low, high)
  CONSTANTS,  // the same, but they get no gradient
  INDICES,    // i64, in [0, below)
  BOOLS,
} input_kind;

typedef struct {
  // Sizes between spaces: digits, or letters that each sample draws anew. a to z are 1 to 4, and A to Z are 1 to 37, to
  // fill vectors and leave tails. Digits before a letter multiply it ("4h"), and "+" adds ("a+3").
  // "" is rank 0, and "*" is any shape that broadcasts with the case's other "*" shapes.
  const char *shape;
  double low, high;  // both zero: -2 to 2
  input_kind kind;
  const char *below;  // a size, as in `shape`
  bool whole;         // rounded down, so that equal elements are common
} case_input;

static inline bool is_float_input(const case_input *input) { return input->kind == FLOATS || input->kind == CONSTANTS; }

// An input as plain numbers, for reference formulas.
typedef struct {
  tg_dims shape;
  int64_t numel;
  const double *values;
} plain;

typedef struct {
  const char *function;  // the function under test, without its prefix
  case_input inputs[MAX_CASE_INPUTS];

  // One of these runs it.
  tg_tensor (*unary)(tg_tensor x);
  tg_tensor (*binary)(tg_tensor a, tg_tensor b);
  tg_tensor (*call)(const tg_tensor *in);

  // One of these gives the expected result, without the library: from the inputs broadcast to one place, or as the
  // element at any coordinates.
  long double (*of_one)(long double x);
  long double (*of_each)(const long double *x);
  long double (*element)(const plain *in, const int64_t *at);
  const char *result_shape;  // with `element`, where the letters can say it

  // A Python expression over torch, F (torch.nn.functional) and the inputs x[0], x[1], ...
  // Null only if PyTorch cannot give the same result, as with random numbers.
  const char *torch;
  bool no_gradient;  // it has inputs that are variables, yet its result is a constant
  bool rounds;       // the result is f32 or narrower even for f64 inputs
} op_case;

// in's element at some coordinates.
long double element_of(const plain *in, const int64_t *at);
#define AT(in, ...) element_of(&(in), (const int64_t[]){__VA_ARGS__})

// CASES(array) at the end of a file registers its cases.
void register_cases(const op_case *cases, int count);
#define CASES(array)                                                \
  __attribute__((constructor)) static void register_##array(void) { \
    register_cases(array, sizeof(array) / sizeof *(array));         \
  }

// ---- Drawing samples ----

// If the environment has CASE, only the cases whose function contains it are listed.
int case_count(void);
const op_case *case_at(int index);
bool has_case(const char *function);

// Inputs that f32 holds exactly, so that one sample serves both types.
typedef struct {
  const op_case *of;
  int count;
  plain in[MAX_CASE_INPUTS];
  int64_t letters[128];
} sample;

// The values live on the tape. The same seed gives the same sample.
sample draw_sample(tg_tape *tape, const op_case *of, uint64_t seed);
tg_dims sample_shape(const sample *s, const char *sizes);

// Puts one of the sample's inputs on the tape, or all of them, with its floats in `dtype`.
tg_tensor make_input(tg_tape *tape, const sample *s, int i, tg_dtype dtype);
void make_inputs(tg_tape *tape, const sample *s, tg_dtype dtype, tg_tensor *in);
static inline tg_tensor call_case(const op_case *of, const tg_tensor *in) {
  return of->unary ? of->unary(in[0]) : of->binary ? of->binary(in[0], in[1]) : of->call(in);
}
// Calls the function, with the same random numbers each time.
tg_tensor run_case(tg_tape *tape, const op_case *of, const tg_tensor *in);

static inline bool is_case_variable(const sample *s, int i) { return s->of->inputs[i].kind == FLOATS; }
// Gives `outputs` the value, and then each input's gradient of a weighted sum of it. At order 2 the sum has the squares
// of its own gradients added, and `slopes`, unless it is null, gets those gradients.
void case_and_gradients(tg_tape *tape, const sample *s, int order, const tg_tensor *inputs, tg_tensor *outputs,
                        tg_tensor *slopes);
