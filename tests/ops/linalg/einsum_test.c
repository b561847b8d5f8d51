// Einstein's sums against a loop over every letter.
#include "tests/support/expect.h"

TAPE_SUITE(einsum);

enum { LETTERS = 5, MOST_OPERANDS = 4, MOST_AXES = 4 };

static int below(int limit) { return (int)tg_item(tg_uniform(t, TG_I64, TG_NO_DIMS, 0, limit)); }

// An axis of size 1 broadcasts.
static int64_t index_in(tg_dims shape, const char *letters, const int *at) {
  int64_t index = 0;
  for (int axis = 0; axis < shape.count; axis++)
    index = index * shape.at[axis] + at[letters[axis] - 'a'] % shape.at[axis];
  return index;
}

// letters[count] are the result's.
static tg_tensor by_loops(const tg_tensor *operands, char letters[][LETTERS + 1], int count, const int *sizes) {
  tg_dims shape = {(int)strlen(letters[count])};
  for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = sizes[letters[count][axis] - 'a'];
  void *sums;
  const tg_tensor result = tg_zeros(t, TG_F64, shape, &sums);
  for (int at[LETTERS] = {0}, carry = 0; carry < LETTERS;) {
    double term = 1;
    for (int i = 0; i < count; i++) term *= value_at(operands[i], index_in(tg_shape(operands[i]), letters[i], at));
    ((double *)sums)[index_in(shape, letters[count], at)] += term;
    for (carry = 0; carry < LETTERS && ++at[carry] == sizes[carry];) at[carry++] = 0;
  }
  return result;
}

static void check_random_sum(void) {
  char letters[MOST_OPERANDS + 1][LETTERS + 1] = {0}, text[64] = "", *end = text;
  int sizes[LETTERS] = {1, 1, 1, 1, 1};
  bool is_used[LETTERS] = {0};
  tg_tensor operands[MOST_OPERANDS];
  const int count = 1 + below(MOST_OPERANDS);
  for (int i = 0; i < count; i++) {
    tg_dims shape = {below(MOST_AXES + 1)};
    const int broadcast = below(2 * LETTERS);
    for (int axis = 0; axis < shape.count; axis++) {
      const int letter = below(LETTERS);
      letters[i][axis] = (char)('a' + letter);
      is_used[letter] = true;
      shape.at[axis] = letter == broadcast ? 1 : (sizes[letter] = 2 + letter % 3);
    }
    operands[i] = tg_cast(tg_uniform(t, TG_I64, shape, -3, 4), TG_F64);
    end += sprintf(end, "%s%s", letters[i], i + 1 < count ? ", " : " -> ");
  }
  const int64_t *order = tg_data_i64(tg_randperm(t, LETTERS));
  for (int i = 0, kept = 0; i < LETTERS; i++) {
    if (is_used[order[i]] && below(2)) *end++ = letters[count][kept++] = (char)('a' + order[i]);
  }
  const char *problem =
      compare_tensors(tg_add_scalar(tg_einsum(text, operands, count), 0), by_loops(operands, letters, count, sizes), 0);
  cr_assert(!*problem, "%s: %s", text, problem);
}

Test(einsum, random_subscripts) {
  const tg_mark start = tg_tape_mark(t);
  for (int trial = 0; trial < 1000; trial++) {
    check_random_sum();
    tg_tape_rewind(t, start);
  }
}

Test(einsum, implied_results_and_dots) {
  const tg_tensor a = TENSOR(TG_I64, TG_DIMS(2, 2), 1, 2, 3, 4), both[] = {a, VECTOR(TG_I64, 1, 10)};
  EXPECT_VALUES(tg_einsum("ii", &a, 1), 5);
  EXPECT_VALUES(tg_einsum("ji", &a, 1), 1, 3, 2, 4);
  EXPECT_VALUES(tg_einsum("aB", &a, 1), 1, 3, 2, 4);
  EXPECT_VALUES(tg_einsum("i...", &a, 1), 1, 3, 2, 4);
  EXPECT_VALUES(tg_einsum("...i->i", &a, 1), 4, 6);
  EXPECT_VALUES(tg_einsum("...,...", both, 2), 1, 20, 3, 40);
  EXPECT_VALUES(tg_einsum("i...,i", both, 2), 31, 42);
}

// Left to right, either would make a matrix of 10^8 elements.
Test(einsum, takes_the_cheap_order) {
  enum { LONG = 10000 };
  const tg_tensor v = tg_full(t, TG_F32, TG_DIMS(LONG), 1), thin = tg_full(t, TG_F32, TG_DIMS(LONG, 2), 1);
  tg_tape_set_memory_limit(t, 16 << 20);
  EXPECT_VALUES(tg_min(tg_einsum("ik,jk,j->i", (tg_tensor[]){thin, thin, v}, 3)), 2 * LONG);
  EXPECT_VALUES(tg_einsum("i,j,ik,jk->", (tg_tensor[]){v, v, thin, thin}, 4), 2.0 * LONG * LONG);
}

Test(einsum, mistakes) {
  const tg_tensor a = tg_zeros(t, TG_F32, TG_DIMS(2, 3), NULL), two[] = {a, a};
  EXPECT_ERROR(tg_einsum("ij,jk", two, 2), TG_ERROR_SHAPE,
               "\"ij,jk\": j has size 2 in operand 1, [2, 3], but 3 before");
  EXPECT_ERROR(tg_einsum("ii", two, 1), TG_ERROR_SHAPE, "i has size 3");
  EXPECT_ERROR(tg_einsum("ijk", two, 1), TG_ERROR_SHAPE, "operand 0 is [2, 3], but has 3 letters");
  EXPECT_ERROR(tg_einsum("abcdefghi", two, 1), TG_ERROR_SHAPE, "at most 8 axes");
  EXPECT_ERROR(tg_einsum("ij,jk", two, 1), TG_ERROR_ARGUMENT, "the count is 1, but the subscripts are for 2");
  EXPECT_ERROR(tg_einsum("ij->k", two, 1), TG_ERROR_ARGUMENT, "k, which no operand has");
  EXPECT_ERROR(tg_einsum("ij->ii", two, 1), TG_ERROR_ARGUMENT, "i twice");
  EXPECT_ERROR(tg_einsum("ij->i,j", two, 1), TG_ERROR_ARGUMENT, "more after the result");
  EXPECT_ERROR(tg_einsum("i1", two, 1), TG_ERROR_ARGUMENT, "character 1");
  EXPECT_ERROR(tg_einsum("...i...", two, 1), TG_ERROR_ARGUMENT, "character 4");
  EXPECT_ERROR(tg_einsum(NULL, two, 1), TG_ERROR_ARGUMENT, "null");
  const tg_tensor five = tg_zeros(t, TG_F32, TG_DIMS(1, 1, 1, 1, 1), NULL);
  EXPECT_ERROR(tg_einsum("abcde,fghij", (tg_tensor[]){five, five}, 2), TG_ERROR_SHAPE, "more than 8 axes");
}
