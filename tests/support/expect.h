// What most tests share: a fresh tape, short ways to make tensors, and assertions on them.
#pragma once

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "tapegrad.h"

// Each test of a TAPE_SUITE gets its own silent tape `t`, and fails if it leaves an error there.
extern tg_tape *t;
void open_tape(void);
void close_tape(void);
#define TAPE_SUITE(name) TestSuite(name, .init = open_tape, .fini = close_tape)

// The number of nodes on `t`.
static inline uint32_t node_count(void) { return tg_tape_mark(t).index + 1; }

// Runs its body with `t` on each instruction set that this processor has.
bool use_next_isa(int *isa);
#define FOR_EACH_ISA for (int each_isa = -1; use_next_isa(&each_isa);)

#define DOUBLES(...) (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double)

tg_tensor tensor_of(tg_dtype dtype, tg_dims shape, const double *values, int64_t count);
#define TENSOR(dtype, shape, ...) tensor_of(dtype, shape, DOUBLES(__VA_ARGS__))
#define VECTOR(dtype, ...) tensor_of(dtype, TG_DIMS(-1), DOUBLES(__VA_ARGS__))

// Element `index` of a tensor of any type.
double value_at(tg_tensor x, int64_t index);

// Each returns "" if all is well, and otherwise says what is wrong. Zeros, infinities and NaN must match exactly.
const char *compare_values(tg_tensor x, double relative, const double *expected, int64_t count);
const char *compare_tensors(tg_tensor x, tg_tensor expected, double relative);  // relative to the largest element
const char *compare_shape(tg_tensor x, tg_dims expected);
const char *take_error(tg_status expected, const char *words);  // and clears it

#define EXPECT_NO_PROBLEM(comparison)    \
  do {                                   \
    const char *problem = comparison;    \
    cr_expect(!*problem, "%s", problem); \
  } while (0)
#define EXPECT_VALUES(x, ...) EXPECT_NO_PROBLEM(compare_values(x, 0, DOUBLES(__VA_ARGS__)))
#define EXPECT_CLOSE(x, relative, ...) EXPECT_NO_PROBLEM(compare_values(x, relative, DOUBLES(__VA_ARGS__)))
#define EXPECT_SAME(x, expected, relative) EXPECT_NO_PROBLEM(compare_tensors(x, expected, relative))
#define EXPECT_SHAPE(x, shape) EXPECT_NO_PROBLEM(compare_shape(x, shape))
// The call fails `t` with this status and a message that has these words.
#define EXPECT_ERROR(call, status, words) EXPECT_NO_PROBLEM(((void)(call), take_error(status, words)))
