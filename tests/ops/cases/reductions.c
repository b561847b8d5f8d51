#include "tests/ops/cases/case.h"

// The elements that one result comes from.
enum { LONGEST = 4 * 4 * 37 };
typedef struct {
  int count;
  long double at[LONGEST];
} terms;

// Those that agree with `at` on the axes whose bit is clear in `reduced`. `at` has every axis.
static terms terms_at(const plain *x, unsigned reduced, const int64_t *at) {
  terms found = {0};
  for (int64_t i = 0; i < x->numel; i++) {
    bool agrees = true;
    int64_t rest = i;
    for (int axis = x->shape.count - 1; axis >= 0; rest /= x->shape.at[axis--]) {
      agrees &= (reduced >> axis & 1) || rest % x->shape.at[axis] == at[axis];
    }
    if (agrees) found.at[found.count++] = x->values[i];
  }
  return found;
}

static long double sum_of(terms x) {
  long double sum = 0;
  for (int i = 0; i < x.count; i++) sum += x.at[i];
  return sum;
}

static long double mean_of(terms x) { return sum_of(x) / x.count; }

static int place_of(terms x, int sign) {
  int place = 0;
  for (int i = 0; i < x.count; i++) place = sign * x.at[i] > sign * x.at[place] ? i : place;
  return place;
}

static long double max_of(terms x) { return x.at[place_of(x, 1)]; }
static long double min_of(terms x) { return x.at[place_of(x, -1)]; }
static long double any_of(terms x) { return max_of(x) != 0 || min_of(x) != 0; }

static long double all_of(terms x) {
  for (int i = 0; i < x.count; i++) x.at[i] = x.at[i] == 0;
  return sum_of(x) == 0;
}

static long double logsumexp_of(terms x) {
  for (int i = 0; i < x.count; i++) x.at[i] = expl(x.at[i]);
  return logl(sum_of(x));
}

// Each reduction is tried on everything, on the last axis, on the middle one, and on the two that are apart.
#define FORMS(name, ...)                                                                                            \
  static tg_tensor name##_whole(tg_tensor x) { return tg_##name(x __VA_ARGS__); }                                   \
  static tg_tensor name##_last(tg_tensor x) { return tg_##name##_over(x, TG_DIMS(-1), false __VA_ARGS__); }         \
  static tg_tensor name##_middle(tg_tensor x) { return tg_##name##_over(x, TG_DIMS(1), true __VA_ARGS__); }         \
  static tg_tensor name##_apart(tg_tensor x) { return tg_##name##_over(x, TG_DIMS(2, 0), false __VA_ARGS__); }      \
  static long double name##_of_whole(const plain *in, const int64_t *at) { return name##_of(terms_at(in, 7, at)); } \
  static long double name##_of_last(const plain *in, const int64_t *at) { return name##_of(terms_at(in, 2, at)); }  \
  static long double name##_of_apart(const plain *in, const int64_t *at) {                                          \
    return name##_of(terms_at(in, 5, (const int64_t[]){0, at[0], 0}));                                              \
  }

// `method` is PyTorch's, with its arguments up to the axes; the rest describes the input's values.
#define FORM_CASES(name, method, ...)                                                                                   \
  {#name, {{"a A+2", __VA_ARGS__}}, name##_whole, .element = name##_of_whole, "", "x[0]." method "dim=(0, 1))"},        \
      {#name "_over", {{"a A+2", __VA_ARGS__}}, name##_last, .element = name##_of_last, "a", "x[0]." method "dim=-1)"}, \
      {#name "_over", {{"a b+2 A", __VA_ARGS__}},           name##_middle, .element = name##_of_last,                   \
       "a 1 A",       "x[0]." method "dim=1, keepdim=True)"},                                                           \
  {                                                                                                                     \
#name "_over", {{"a b A+2", __VA_ARGS__ } }, name##_apart, .element = name##_of_apart, "b",                         \
                                                               "x[0]." method "dim=(2, 0))"                             \
  }

FORMS(sum, )
FORMS(mean, )
FORMS(max, )
FORMS(min, )
FORMS(any, )
FORMS(all, )
FORMS(logsumexp, )

static tg_tensor argmax(tg_tensor x) { return tg_argmax(x, -1); }
static long double place_of_max(const plain *in, const int64_t *at) { return place_of(terms_at(in, 2, at), 1); }
static tg_tensor argmin(tg_tensor x) { return tg_argmin(x, 0); }
static long double place_of_min(const plain *in, const int64_t *at) {
  return place_of(terms_at(in, 1, (const int64_t[]){0, at[0]}), -1);
}

static tg_tensor softmax(tg_tensor x) { return tg_softmax(x, 1); }
static tg_tensor log_softmax(tg_tensor x) { return tg_log_softmax(x, 1); }
static long double log_probability(const plain *in, const int64_t *at) {
  return element_of(in, at) - logsumexp_of(terms_at(in, 2, at));
}
static long double probability(const plain *in, const int64_t *at) { return expl(log_probability(in, at)); }

static const op_case reduction_cases[] = {
    {"sum", {{"*"}}, tg_sum, .element = sum_of_whole, "", "x[0].sum()"},
    FORM_CASES(sum, "sum(", -2, 2),
    FORM_CASES(mean, "mean(", -2, 2),
    FORM_CASES(max, "amax(", -2, 2),
    FORM_CASES(min, "amin(", -2, 2),
    FORM_CASES(any, "any(", .kind = BOOLS),
    FORM_CASES(all, "all(", 0, 9, CONSTANTS, .whole = true),
    FORM_CASES(logsumexp, "logsumexp(", -2, 2),
    {"argmax", {{"a A", -9, 9, .whole = true}}, argmax, .element = place_of_max, "a", "x[0].argmax(-1)"},
    {"argmax", {{"a A", .kind = INDICES, "9"}}, argmax, .element = place_of_max, "a", "x[0].argmax(-1)"},
    {"argmin", {{"A a", -9, 9, .whole = true}}, argmin, .element = place_of_min, "a", "x[0].argmin(0)"},
    {"softmax", {{"a A"}}, softmax, .element = probability, "a A", "x[0].softmax(1)"},
    {"softmax", {{"a b A", -5, 5}}, softmax, .element = probability, "a b A", "x[0].softmax(1)"},
    {"log_softmax", {{"a A"}}, log_softmax, .element = log_probability, "a A", "x[0].log_softmax(1)"},
    {"log_softmax", {{"a b A", -5, 5}}, log_softmax, .element = log_probability, "a b A", "x[0].log_softmax(1)"},
};
CASES(reduction_cases)
