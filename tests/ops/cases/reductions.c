#include "ops/reduce/product.h"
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

static long double prod_of(terms x) {
  long double product = 1;
  for (int i = 0; i < x.count; i++) product *= x.at[i];
  return product;
}

static long double squares_about(terms x, long double centre) {
  for (int i = 0; i < x.count; i++) x.at[i] = (x.at[i] - centre) * (x.at[i] - centre);
  return sum_of(x);
}

static long double var_of(terms x) { return squares_about(x, mean_of(x)) / (x.count - 1); }
static long double std_of(terms x) { return sqrtl(squares_about(x, mean_of(x)) / x.count); }
static long double norm_of(terms x) { return sqrtl(squares_about(x, 0)); }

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
FORMS(prod, )
FORMS(var, , 1)
FORMS(std, , 0)
FORMS(norm, )

static tg_tensor cumsum(tg_tensor x) { return tg_cumsum(x, 1); }
static tg_tensor cumprod(tg_tensor x) { return tg_cumprod(x, 1); }
static terms terms_up_to(const plain *x, const int64_t *at) {
  terms found = terms_at(x, 2, at);
  found.count = (int)at[1] + 1;
  return found;
}
static long double running_sum(const plain *in, const int64_t *at) { return sum_of(terms_up_to(in, at)); }
static long double running_product(const plain *in, const int64_t *at) { return prod_of(terms_up_to(in, at)); }

static tg_tensor logcumsumexp(tg_tensor x) { return tg_logcumsumexp(x, 1); }
static long double running_logsumexp(const plain *in, const int64_t *at) { return logsumexp_of(terms_up_to(in, at)); }

static tg_tensor normalize(tg_tensor x) { return tg_normalize(x, 1, 0.875); }
static long double direction(const plain *in, const int64_t *at) {
  return element_of(in, at) / fmaxl(norm_of(terms_at(in, 2, at)), 0.875);
}

// The sum over results r and places k of g[r] v[k] times the product up to r that leaves out both k and this place.
static tg_tensor product_gradient(const tg_tensor *in) { return tgi_product_gradient(in[0], in[1], in[2], 1); }
static long double second_slopes(const plain *in, const int64_t *at) {
  long double sum = 0;
  for (int64_t r = at[1]; r < in->shape.at[1]; r++) {
    for (int64_t k = 0; k <= r; k++) {
      terms factors = terms_up_to(in, (const int64_t[]){at[0], r, at[2]});
      factors.at[k] = factors.at[at[1]] = 1;
      if (k != at[1]) sum += AT(in[1], at[0], r, at[2]) * AT(in[2], at[0], k, at[2]) * prod_of(factors);
    }
  }
  return sum;
}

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
    FORM_CASES(var, "var(correction=1, ", -2, 2),
    FORM_CASES(std, "std(correction=0, ", 1, 3),
    FORM_CASES(norm, "norm(", -2, 2),
    {"prod", {{"*", 0.7, 1.3}}, prod_whole, .element = prod_of_whole, "", "x[0].prod()"},
    {"prod_over", {{"A a", -1, 3, .whole = true}}, prod_last, .element = prod_of_last, "A", "x[0].prod(-1)"},
    {"prod_over", {{"a b A"}}, prod_middle, .element = prod_of_last, "a 1 A", "x[0].prod(1, keepdim=True)"},
    {"prod_over", {{"a b 2", -1.5, 1.5}}, prod_apart, .element = prod_of_apart, "b", "x[0].prod(2).prod(0)"},
    {"cumsum", {{"a A"}}, cumsum, .element = running_sum, "a A", "x[0].cumsum(1)"},
    {"cumsum", {{"a b A"}}, cumsum, .element = running_sum, "a b A", "x[0].cumsum(1)"},
    {"cumprod", {{"a A", 0.7, 1.3}}, cumprod, .element = running_product, "a A", "x[0].cumprod(1)"},
    {"cumprod", {{"a b c", -1, 3, .whole = true}}, cumprod, .element = running_product, "a b c", "x[0].cumprod(1)"},
    {"logcumsumexp", {{"a A"}}, logcumsumexp, .element = running_logsumexp, "a A", "x[0].logcumsumexp(1)"},
    {"logcumsumexp", {{"a b c", -5, 5}}, logcumsumexp, .element = running_logsumexp, "a b c", "x[0].logcumsumexp(1)"},
    {"normalize", {{"a A"}}, normalize, .element = direction, "a A", "F.normalize(x[0], dim=1, eps=0.875)"},
    {"normalize", {{"a b A"}}, normalize, .element = direction, "a b A", "F.normalize(x[0], dim=1, eps=0.875)"},
    {"product_gradient",
     {{"a b c"}, {"a b c"}, {"a b c"}},
     .call = product_gradient,
     .element = second_slopes,
     "a b c",
     "torch.autograd.functional.hvp(lambda z: (z.cumprod(1) * x[1]).sum(), x[0], x[2], create_graph=True)[1]"},
    {"argmax",
     {{"a A", -9, 9, .whole = true}},
     argmax,
     .element = place_of_max,
     "a",
     "x[0].argmax(-1)",
     .no_gradient = true},
    {"argmax", {{"a A", .kind = INDICES, "9"}}, argmax, .element = place_of_max, "a", "x[0].argmax(-1)"},
    {"argmin",
     {{"A a", -9, 9, .whole = true}},
     argmin,
     .element = place_of_min,
     "a",
     "x[0].argmin(0)",
     .no_gradient = true},
    {"softmax", {{"a A"}}, softmax, .element = probability, "a A", "x[0].softmax(1)"},
    {"softmax", {{"a b A", -5, 5}}, softmax, .element = probability, "a b A", "x[0].softmax(1)"},
    {"log_softmax", {{"a A"}}, log_softmax, .element = log_probability, "a A", "x[0].log_softmax(1)"},
    {"log_softmax", {{"a b A", -5, 5}}, log_softmax, .element = log_probability, "a b A", "x[0].log_softmax(1)"},
};
CASES(reduction_cases)
