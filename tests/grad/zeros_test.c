// Where 0 meets inf or NaN in the chain rule: a zero wins only if it is structural. Each function is differentiated in
// every way there is, by itself, inside tg_recompute and as a user's operation. The slopes are worked out by hand.
#include "tests/support/both_sweeps.h"

TAPE_SUITE(zeros);

typedef tg_tensor (*function)(tg_tensor x);
typedef struct {
  const double *at;
  int64_t count;
} numbers;
#define OF(...) \
  { DOUBLES(__VA_ARGS__) }

typedef struct {
  numbers point, gradient;  // of the sum of the result
  numbers curvature;        // the Hessian times ones, if it is given
  bool may_be_nan;          // or infinite: the zero only happens to be one
  bool has_wild_values;     // on the way, which the trap would report if they were computed again
} zero_case;

// ---- Three ways to record it ----

static tg_tensor call_captured(const tg_tensor *in, const void *f) { return (*(const function *)f)(in[0]); }
static tg_tensor user_forward(tg_call *call) { return call_captured(call->inputs, call->captured); }
static tg_tensor user_closure(const tg_call *call, int input, tg_tensor grad) {
  tg_tensor share;
  tg_vjp(call_captured(call->inputs, call->captured), grad, &call->inputs[input], 1, &share);
  return share;
}

enum { PLAINLY, RECOMPUTED, AS_USER_OPERATION, WRAPPINGS };
static tg_tensor record(int wrapping, function f, tg_tensor x) {
  if (wrapping == RECOMPUTED) return tg_recompute(call_captured, &x, 1, &f, sizeof f);
  return wrapping == PLAINLY ? f(x) : tg_apply(&(tg_op){"user", user_forward, user_closure}, &x, 1, &f, sizeof f);
}

// ---- And the ways to differentiate it ----

static tg_tensor by_backward(tg_tensor loss, tg_tensor x) {
  tg_zero_grad(t);
  return tg_backward(tg_add(loss, tg_sum(tg_slice(tg_reshape(x, TG_DIMS(-1)), 0, 0, 0, 1)))), tg_grad(x);
}
static tg_tensor by_closures(tg_tensor loss, tg_tensor x) { return gradient_by(false, loss, TG_NONE, x); }
static tg_tensor by_tangents(tg_tensor loss, tg_tensor x) {
  const int count = (int)tg_numel(x);
  const tg_tensor identity = tg_eye(t, tg_dtype_of(x), count, count);
  tg_tensor slopes[8];
  for (int i = 0; i < count; i++) {
    slopes[i] = tg_jvp(loss, &x, (const tg_tensor[]){tg_reshape(tg_select(identity, 0, i), tg_shape(x))}, 1);
  }
  return tg_stack(slopes, count, 0);
}
static tg_tensor by_columns(tg_tensor loss, tg_tensor x) {
  return tg_select(tg_jacobian(tg_broadcast_to(loss, TG_DIMS(tg_numel(x) + 1)), x), 0, 1);
}
static const struct {
  const char *name;
  tg_tensor (*gradient)(tg_tensor loss, tg_tensor x);
} WAYS[] = {{"tg_backward", by_backward},
            {"closures", by_closures},
            {"tg_derivative", tg_derivative},
            {"tg_jvp", by_tangents},
            {"columns", by_columns}};
enum { WAY_COUNT = sizeof WAYS / sizeof *WAYS };

static void expect_slopes(const zero_case *c, tg_tensor loss, tg_tensor x, numbers right, int wrapping,
                          const char *what) {
  const tg_dtype dtype = tg_dtype_of(x);
  char context[64];
  snprintf(context, sizeof context, "%s, %s, wrapping %d", what, tg_dtype_name(dtype), wrapping);
  const double tolerance = dtype == TG_F64 ? 1e-12 : dtype == TG_F32 ? 1e-5 : 0.05;
  for (int way = 0; way < WAY_COUNT; way++) {
    const tg_tensor found = WAYS[way].gradient(loss, x);
    cr_assert_eq(tg_tape_status(t), TG_OK, "%s, %s: %s", context, WAYS[way].name, tg_tape_error(t));
    for (int i = 0; i < right.count; i++) {
      const double got = value_at(found, i);
      const bool is_right = got == right.at[i] || fabs(got - right.at[i]) <= tolerance * fmin(fabs(right.at[i]), 1e9);
      cr_assert(is_right || (c->may_be_nan && !isfinite(got)), "%s, %s: element %d is %g, not %g", context,
                WAYS[way].name, i, got, right.at[i]);
    }
  }
}

static bool are_finite(numbers list) {
  for (int i = 0; i < list.count; i++) {
    if (!isfinite(list.at[i])) return false;
  }
  return true;
}

static void check(function f, const zero_case *c) {
  const tg_mark start = tg_tape_mark(t);
  for (tg_dtype dtype = TG_F16; dtype <= TG_F64; dtype++) {
    for (int wrapping = 0; wrapping < WRAPPINGS; wrapping++) {
      const tg_dims shape = c->point.count > 1 ? TG_DIMS(-1) : TG_NO_DIMS;
      const tg_tensor x = tg_variable_from(tensor_of(dtype, shape, c->point.at, c->point.count));
      const tg_tensor loss = tg_sum(record(wrapping, f, x));
      expect_slopes(c, loss, x, c->gradient, wrapping, "order 1");
      if (c->curvature.count) {
        expect_slopes(c, tg_sum(tg_derivative(loss, x)), x, c->curvature, wrapping, "order 2");
      }
      if (!c->may_be_nan && are_finite(c->gradient) && (wrapping == PLAINLY || !c->has_wild_values)) {
        tg_tape_trap_non_finite(t, isfinite(tg_item(loss)));
        expect_slopes(c, loss, x, c->gradient, wrapping, "trapping");
        tg_tape_trap_non_finite(t, false);
      }
      tg_tape_rewind(t, start);
    }
  }
}

#define ZERO_CASE(name, expression, ...)                               \
  static tg_tensor name##_function(tg_tensor x) { return expression; } \
  Test(zeros, name) { check(name##_function, &(const zero_case){__VA_ARGS__}); }
#define RIGHT ZERO_CASE
#define RIGHT_BESIDE_WILD_VALUES(...) ZERO_CASE(__VA_ARGS__, .has_wild_values = true)
#define RIGHT_OR_NAN(...) ZERO_CASE(__VA_ARGS__, .may_be_nan = true)

// Constants of x's type.
#define LIST(...) VECTOR(tg_dtype_of(x), __VA_ARGS__)
#define TABLE(shape, ...) TENSOR(tg_dtype_of(x), shape, __VA_ARGS__)
#define NUMBER(value) tg_full(t, tg_dtype_of(x), TG_NO_DIMS, value)
#define ROWS(x, count) tg_reshape(x, TG_DIMS(count, -1))
#define INDICES(...) VECTOR(TG_I64, __VA_ARGS__)

// ---- A slope that happens to be 0 ----

RIGHT_OR_NAN(cosine_of_root, tg_cos(tg_sqrt(x)), OF(0), OF(-0.5), OF(1.0 / 12))
RIGHT_OR_NAN(square_of_root, tg_square(tg_sqrt(x)), OF(0, 4), OF(1, 1))
RIGHT_OR_NAN(root_times_root, tg_mul(tg_sqrt(x), tg_sqrt(x)), OF(0), OF(1))
RIGHT_OR_NAN(root_dot_root, tg_matmul(tg_sqrt(x), tg_sqrt(x)), OF(0, 4), OF(1, 1))
RIGHT_OR_NAN(product_of_roots, tg_prod(tg_sqrt(tg_mul(x, LIST(1, 4)))), OF(0), OF(2))
RIGHT_OR_NAN(log_of_underflow, tg_log(tg_exp(x)), OF(-800), OF(1))
RIGHT_OR_NAN(log_of_saturated_sigmoid, tg_log(tg_sigmoid(x)), OF(-800), OF(1))
RIGHT_OR_NAN(reciprocal_twice, tg_reciprocal(tg_reciprocal(x)), OF(0), OF(1))
RIGHT_OR_NAN(squared_norm, tg_square(tg_norm(tg_mul(x, LIST(1, 2)))), OF(0), OF(0), OF(10))
RIGHT_OR_NAN(squared_hypot, tg_square(tg_hypot(x, tg_mul_scalar(x, 2))), OF(0), OF(0), OF(10))
RIGHT_OR_NAN(squared_std, tg_square(tg_std(tg_mul(x, LIST(1, -1)), 0)), OF(0), OF(0), OF(2))
RIGHT_OR_NAN(squared_error_of_root, tg_mse_loss(tg_sqrt(x), LIST(0, 0)), OF(0, 4), OF(0.5, 0.5))
RIGHT_OR_NAN(variance_of_roots, tg_var(tg_mul(tg_sqrt(x), LIST(1, -1)), 0), OF(0), OF(1))
RIGHT_OR_NAN(entropy_term, tg_xlogy(x, x), OF(0), OF(-INFINITY))
RIGHT_OR_NAN(mixture_with_a_weight_of_zero, tg_logsumexp(tg_log(x)), OF(0, 2), OF(0.5, 0.5))
RIGHT_OR_NAN(softmax_of_log, tg_select(tg_softmax(tg_log(x), 0), 0, 0), OF(0, 2), OF(0.5, 0))
RIGHT_OR_NAN(logaddexp_of_log, tg_logaddexp(tg_log(x), NUMBER(0)), OF(0), OF(1))
RIGHT_OR_NAN(cross_entropy_of_log, tg_cross_entropy(ROWS(tg_log(x), 1), INDICES(1)), OF(0, 2), OF(0.5, 0))
RIGHT_OR_NAN(log_of_underflowed_softmax, tg_log(tg_select(tg_softmax(tg_add(x, LIST(0, 800, -INFINITY)), 0), 0, 0)),
             OF(0, 0, 0), OF(1, -1, 0))
RIGHT_OR_NAN(power_with_a_logarithm, tg_pow(x, tg_exp(x)), OF(0), OF(1), OF(-INFINITY))
RIGHT_OR_NAN(infinite_target, tg_square(tg_sub(x, NUMBER(INFINITY))), OF(1), OF(-INFINITY))

// ---- Branches and flat pieces ----

RIGHT_BESIDE_WILD_VALUES(branch_not_taken, tg_where(tg_gt_scalar(x, 0), tg_sqrt(x), x), OF(-1), OF(1), OF(0))
RIGHT_BESIDE_WILD_VALUES(branches_by_element, tg_where(tg_gt_scalar(x, 0), tg_square(tg_log(x)), tg_square(x)),
                         OF(0, -1, 1), OF(0, -2, 0), OF(2, 2, 2))
RIGHT(branch_with_infinite_curvature, tg_where(tg_gt_scalar(x, 0), tg_pow_scalar(x, 1.5), tg_square(x)), OF(0, 4),
      OF(0, 3), OF(2, 0.375))
RIGHT_BESIDE_WILD_VALUES(sinc, tg_where(tg_eq_scalar(x, 0), NUMBER(1), tg_div(tg_sin(x), x)), OF(0), OF(0))
RIGHT_BESIDE_WILD_VALUES(log_of_dead_relu, tg_log10(tg_relu(x)), OF(-1), OF(0), OF(0))
RIGHT(root_of_relu, tg_sqrt(tg_relu(x)), OF(-1, 4), OF(0, 0.25), OF(0, -1.0 / 32))
RIGHT(dead_relu_of_root, tg_relu(tg_sub_scalar(tg_sqrt(x), 1)), OF(0, 4), OF(0, 0.25), OF(0, -1.0 / 32))
RIGHT(dead_relu_times_root, tg_mul(tg_relu(tg_sub_scalar(x, 1)), tg_sqrt(x)), OF(0, 4), OF(0, 2.75), OF(0, 13.0 / 32))
RIGHT(root_of_dead_relu_times_x, tg_sqrt(tg_mul(tg_relu(x), x)), OF(-1), OF(0), OF(0))
RIGHT(clamped_root, tg_clamp(tg_sqrt(x), 1, 3), OF(0, 4), OF(0, 0.25), OF(0, -1.0 / 32))
RIGHT(arc_cosine_of_clamp, tg_acos(tg_clamp(x, -1, 1)), OF(2, 0), OF(0, -1), OF(0, 0))
RIGHT(floor_of_root, tg_floor(tg_add_scalar(tg_sqrt(x), 0.5)), OF(0), OF(0), OF(0))
RIGHT(loser_of_maximum, tg_maximum(tg_sqrt(x), NUMBER(1)), OF(0), OF(0), OF(0))
RIGHT(loser_of_max, tg_max(tg_sqrt(x)), OF(0, 4), OF(0, 0.25), OF(0, -1.0 / 32))
RIGHT(root_of_dead_max, tg_sqrt(tg_max_over(ROWS(tg_relu(x), 2), TG_DIMS(1), false)), OF(-1, -2, 1, 4),
      OF(0, 0, 0, 0.25), OF(0, 0, 0, -1.0 / 32))
RIGHT(dead_max_times_root, tg_mul(tg_max(tg_mul(tg_sub_scalar(x, 1), LIST(0, 1))), tg_sqrt(x)), OF(0), OF(0))
RIGHT(loser_of_pooling, tg_max_pool2d(tg_reshape(tg_sqrt(x), TG_DIMS(1, 1, 2, 2)), (tg_pool_options){2, 2}),
      OF(0, 1, 4, 0), OF(0, 0, 0.25, 0), OF(0, 0, -1.0 / 32, 0))
RIGHT(below_the_top, tg_topk(tg_sqrt(x), 1, 0, true, NULL), OF(0, 4), OF(0, 0.25), OF(0, -1.0 / 32))

// ---- Elements that are not selected ----

RIGHT(unselected, tg_select(tg_sqrt(tg_add(x, LIST(0, 4))), 0, 1), OF(0), OF(0.25), OF(-1.0 / 32))
RIGHT(sliced_off, tg_slice(tg_sqrt(x), 0, 1, 4, 2), OF(0, 4, 0, 1), OF(0, 0.25, 0, 0.5), OF(0, -1.0 / 32, 0, -0.25))
RIGHT(not_gathered, tg_gather(tg_sqrt(x), 0, INDICES(1, 1)), OF(0, 4), OF(0, 0.5), OF(0, -1.0 / 16))
RIGHT(row_not_looked_up, tg_embedding(INDICES(1), ROWS(tg_sqrt(x), 2)), OF(0, 4), OF(0, 0.25), OF(0, -1.0 / 32))
RIGHT(above_the_diagonal, tg_tril(ROWS(tg_sqrt(x), 2), 0), OF(1, 0, 1, 1), OF(0.5, 0, 0.5, 0.5))
RIGHT(root_of_padding, tg_sqrt(tg_pad(x, TG_DIMS(1, 1), 0)), OF(1, 4), OF(0.5, 0.25), OF(-0.25, -1.0 / 32))
RIGHT_BESIDE_WILD_VALUES(filled, tg_masked_fill(tg_log(x), tg_eq_scalar(x, 0), 0), OF(0, 2), OF(0, 0.5), OF(0, -0.25))
RIGHT(later_in_a_running_sum, tg_select(tg_cumsum(tg_sqrt(x), 0), 0, 0), OF(4, 0), OF(0.25, 0), OF(-1.0 / 32, 0))
RIGHT(later_in_a_running_product, tg_select(tg_cumprod(tg_sqrt(x), 0), 0, 0), OF(4, 0), OF(0.25, 0), OF(-1.0 / 32, 0))
RIGHT(other_row_of_norms, tg_select(tg_norm_over(ROWS(x, 2), TG_DIMS(1), false), 0, 1), OF(0, 0, 0, 2), OF(0, 0, 0, 1),
      OF(0, 0, 0.5, 0))
RIGHT_BESIDE_WILD_VALUES(other_row_of_softmax,
                         tg_select(tg_logsumexp_over(ROWS(tg_log(x), 2), TG_DIMS(1), false), 0, 1), OF(-1, 1, 1, 1),
                         OF(0, 0, 0.5, 0.5), OF(0, 0, -0.5, -0.5))
RIGHT_BESIDE_WILD_VALUES(ignored_row,
                         tg_cross_entropy_with(ROWS(tg_log(x), 2), INDICES(7, 0),
                                               (tg_class_loss_options){.ignored_class = 7, .ignore = true}),
                         OF(-1, 0, 1, 1), OF(0, 0, -0.5, 0.5), OF(0, 0, 0.5, -0.5))
RIGHT_BESIDE_WILD_VALUES(other_class, tg_nll_loss(ROWS(tg_log(x), 1), INDICES(1)), OF(0, 2), OF(0, -0.5), OF(0, 0.25))
RIGHT(all_dropped, tg_dropout(tg_sqrt(x), 1, true), OF(0, 4), OF(0, 0), OF(0, 0))

// ---- Constant factors of 0, and masks of -inf ----

RIGHT(times_a_mask, tg_mul(tg_sqrt(x), LIST(0, 1)), OF(0, 4), OF(0, 0.25), OF(0, -1.0 / 32))
RIGHT(root_of_a_mask, tg_sqrt(tg_mul(x, LIST(0, 1))), OF(3, 4), OF(0, 0.25), OF(0, -1.0 / 32))
RIGHT(weight_of_zero_in_xlogy, tg_xlogy(LIST(0, 1), x), OF(0, 2), OF(0, 0.5), OF(0, -0.25))
RIGHT(power_of_zero, tg_pow_scalar(tg_sqrt(x), 0), OF(0), OF(0), OF(0))
RIGHT(column_of_zeros, tg_matmul(TABLE(TG_DIMS(2, 2), 0, 1, 0, 3), tg_sqrt(x)), OF(0, 4), OF(0, 1), OF(0, -0.125))
RIGHT(row_of_zeros, tg_sqrt(tg_matmul(TABLE(TG_DIMS(2, 2), 0, 0, 1, 1), x)), OF(1, 3), OF(0.25, 0.25),
      OF(-0.0625, -0.0625))
RIGHT(pole_beside_a_zero, tg_sqrt(tg_matmul(TABLE(TG_DIMS(2, 2), 1, 0, 0, 1), x)), OF(0, 4), OF(INFINITY, 0.25))
RIGHT(dead_layer, tg_sqrt(tg_matmul(ROWS(tg_relu(x), 2), tg_square(tg_slice(x, 0, 2, 4, 1)))), OF(-1, -1, 1, -1),
      OF(0, 0, 1.5, 0))
RIGHT_BESIDE_WILD_VALUES(row_of_padding,
                         tg_select(tg_linear(TABLE(TG_DIMS(2, 2), NAN, INFINITY, 2, 3), ROWS(tg_square(x), 1), TG_NONE),
                                   0, 1),
                         OF(1, 2), OF(4, 12), OF(4, 6))
RIGHT(between_strides,
      tg_conv1d(tg_reshape(tg_sqrt(x), TG_DIMS(1, 1, 3)), TABLE(TG_DIMS(1, 1, 1), 2), TG_NONE,
                (tg_conv1d_options){.stride = 2}),
      OF(4, 0, 1), OF(0.5, 0, 1), OF(-0.0625, 0, -0.5))
RIGHT_BESIDE_WILD_VALUES(other_window,
                         tg_select(tg_conv1d(TABLE(TG_DIMS(1, 1, 3), 2, 3, NAN),
                                             tg_reshape(tg_square(x), TG_DIMS(1, 1, 2)), TG_NONE,
                                             (tg_conv1d_options){0}),
                                   2, 0),
                         OF(1, 2), OF(4, 12), OF(4, 6))
RIGHT_BESIDE_WILD_VALUES(other_row_of_a_norm,
                         tg_select(tg_rms_norm(TABLE(TG_DIMS(2, 2), NAN, 1, 2, -2), tg_square(x), 1e-30), 0, 1),
                         OF(1, 2), OF(2, -4), OF(2, -2))
RIGHT_BESIDE_WILD_VALUES(root_of_masked_softmax,
                         tg_mul(tg_sqrt(tg_softmax(tg_add(x, LIST(0, 0, -INFINITY)), 0)), LIST(1, 0, 1)), OF(0, 0, 0),
                         OF(M_SQRT1_2 / 4, -M_SQRT1_2 / 4, 0))
static tg_tensor minus_entropy(tg_tensor p) { return tg_xlogy(p, p); }
RIGHT_BESIDE_WILD_VALUES(entropy_of_masked_softmax,
                         minus_entropy(tg_softmax(tg_masked_fill(x, VECTOR(TG_BOOL, 0, 0, 1), -INFINITY), 0)),
                         OF(0, 0, 5), OF(0, 0, 0))
RIGHT_BESIDE_WILD_VALUES(pole_under_an_added_mask, tg_logsumexp(tg_add(tg_sqrt(x), LIST(0, -INFINITY))), OF(4, 0),
                         OF(0.25, 0))

// ---- Fused layers ----

// The first query sees only the first key, and so its result is the first value.
static tg_tensor first_of_causal(tg_tensor v) {
  return tg_select(tg_attention(v, v, v, (tg_attention_options){.causal = true}), 0, 0);
}
RIGHT(later_in_causal_attention, first_of_causal(ROWS(tg_sqrt(x), 2)), OF(4, 0), OF(0.25, 0), OF(-1.0 / 32, 0))
RIGHT_BESIDE_WILD_VALUES(nan_later_in_causal_attention, first_of_causal(ROWS(tg_sqrt(x), 2)), OF(4, -1), OF(0.25, 0),
                         OF(-1.0 / 32, 0))

// With weights of 0 the gates are all 1/2, so a GRU halves its state whatever it reads.
static tg_tensor halved_by_gru(tg_tensor x, tg_tensor steps) {
  tg_tensor state = tg_reshape(tg_square(x), TG_DIMS(1, 1));
  const tg_tensor zeros = TABLE(TG_DIMS(3, 1), 0, 0, 0);
  return tg_select(tg_reshape(tg_gru(steps, &state, zeros, zeros, TG_NONE, TG_NONE), TG_DIMS(-1)), 0, 0);
}
RIGHT_BESIDE_WILD_VALUES(nan_later_in_a_sequence, halved_by_gru(x, TABLE(TG_DIMS(2, 1, 1), 1, NAN)), OF(3), OF(3),
                         OF(1))
RIGHT_BESIDE_WILD_VALUES(other_channel_of_a_batch_norm,
                         tg_select(tg_select(tg_batch_norm(TABLE(TG_DIMS(2, 2), NAN, 1, 0, -1), TG_NONE, TG_NONE,
                                                           tg_square(x), TG_NONE, true, 0.1, 1e-30),
                                             1, 1),
                                   0, 0),
                         OF(1, 2), OF(0, 4), OF(0, 2))
RIGHT(other_window_of_an_average,
      tg_select(tg_avg_pool2d(tg_reshape(tg_sqrt(x), TG_DIMS(1, 1, 1, 4)), (tg_pool_options){1, 2}), 3, 1),
      OF(0, 0, 4, 1), OF(0, 0, 0.125, 0.25), OF(0, 0, -1.0 / 64, -0.125))
RIGHT(other_row_of_deviations, tg_select(tg_std_over(ROWS(x, 2), TG_DIMS(1), false, 0), 0, 1), OF(1, 1, 0, 2),
      OF(0, 0, -0.5, 0.5), OF(0, 0, 0, 0))

// ---- What the cases above cannot say ----

Test(zeros, a_third_derivative_passes_a_branch_that_was_not_taken) {
  const tg_tensor x = VARIABLE(TG_F64, 0, -1, 1);
  tg_tensor y = tg_where(tg_gt_scalar(x, 0), tg_log(x), tg_mul(x, tg_square(x)));
  for (int order = 1; order <= 2; order++) y = tg_derivative(tg_sum(y), x);
  EXPECT_GRADIENT(y, TG_NONE, x, 0, 6, 6, 2);
}

// It is 2 A'A, which the kink of the norm hides.
Test(zeros, the_hessian_of_a_squared_norm_at_an_exact_fit_is_not_zero) {
  const tg_tensor w = VARIABLE(TG_F64, 1, 1), a = TENSOR(TG_F64, TG_DIMS(2, 2), 1, 2, 3, 4);
  const tg_tensor misses = tg_sub(tg_matmul(a, w), VECTOR(TG_F64, 3, 7));
  EXPECT_VALUES(tg_hessian(tg_square(tg_norm(misses)), w), NAN, NAN, NAN, NAN);
  EXPECT_VALUES(tg_hessian(tg_sum(tg_square(misses)), w), 20, 28, 28, 40);
}

Test(zeros, a_nan_lies_on_no_flat_piece) {
  const tg_tensor x = VARIABLE(TG_F32, -1, 4);
  EXPECT_GRADIENT(tg_clamp(tg_sqrt(x), 0, 1), TG_NONE, x, 0, NAN, 0);
}

Test(zeros, of_the_caller_are_structural) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = VARIABLE(dtype, 0, 4), y = tg_sqrt(x), second = VECTOR(dtype, 0, 1);
    const tg_tensor tall = tg_concat((const tg_tensor[]){y, y}, 2, 0), loss = tg_sum(y);
    for (int recording = 0; recording < 2; recording++) {
      tg_tape_set_recording(t, recording);
      EXPECT_GRADIENT(y, second, x, 0, 0, 0.25);
      EXPECT_VALUES(tg_jvp(y, &x, &second, 1), 0, 0.25);
      EXPECT_VALUES(tg_hvp(loss, x, second), 0, -1.0 / 32);
      EXPECT_VALUES(tg_jacobian(y, x), INFINITY, 0, 0, 0.25);
      EXPECT_VALUES(tg_jacobian(tall, x), INFINITY, 0, 0, 0.25, INFINITY, 0, 0, 0.25);
      EXPECT_VALUES(tg_hessian(loss, x), -INFINITY, 0, 0, -1.0 / 32);
    }
  }
}

// d/dx sqrt(x) times 2 sqrt(x) is 1, so a cotangent that was computed from x only happens to be 0.
Test(zeros, of_a_cotangent_or_tangent_that_varies_are_not) {
  const tg_tensor x = tg_scalar_variable(t, 0), root = tg_sqrt(x), twice = tg_mul_scalar(root, 2);
  EXPECT_VALUES(gradient_by(true, root, twice, x), NAN);
  EXPECT_VALUES(tg_jvp(root, &x, &twice, 1), NAN);
}

Test(zeros, a_dead_relu_varies_if_the_derivative_is_by_it) {
  const tg_tensor dead = tg_relu(tg_scalar_variable(t, -1));
  for (int wrapping = 0; wrapping < WRAPPINGS; wrapping++) {
    EXPECT_GRADIENT(record(wrapping, root_times_root_function, dead), TG_NONE, dead, 0, NAN);
  }
}

static tg_tensor first_times_root(const tg_tensor *in, const void *captured) {
  return (void)captured, tg_mul(in[0], tg_sqrt(in[1]));
}

Test(zeros, a_dead_relu_is_seen_into_and_out_of_a_recomputed_block) {
  const tg_tensor x = VARIABLE(TG_F64, 0, 4), shifted = tg_sub_scalar(x, 1);
  EXPECT_GRADIENT(tg_recompute(first_times_root, (const tg_tensor[]){tg_relu(shifted), x}, 2, NULL, 0), TG_NONE, x, 0,
                  0, 2.75);
  EXPECT_GRADIENT(tg_mul(record(RECOMPUTED, tg_relu, shifted), tg_sqrt(x)), TG_NONE, x, 0, 0, 2.75);
}

Test(zeros, one_that_happens_stays_so_inside_a_block_or_a_users_closure) {
  const tg_tensor x = VARIABLE(TG_F64, 0, 0);
  for (int wrapping = 0; wrapping < WRAPPINGS; wrapping++) {
    EXPECT_GRADIENT(tg_select(tg_cos(record(wrapping, tg_sqrt, x)), 0, 0), TG_NONE, x, 0, NAN, 0);
  }
}

Test(zeros, a_dropped_element_gets_zero_and_a_kept_one_its_slope) {
  enum { COUNT = 101 };
  const tg_tensor x = tg_variable(t, TG_F32, TG_DIMS(COUNT), NULL);
  tg_tape_seed(t, 5);
  const tg_tensor kept = tg_dropout(tg_add_scalar(tg_detach(x), 1), 0.5, true);
  const tg_tensor right = tg_masked_fill(kept, kept, INFINITY);
  for (int is_before = 0; is_before < 2; is_before++) {
    tg_tape_seed(t, 5);
    const tg_tensor y = is_before ? tg_sqrt(tg_dropout(x, 0.5, true)) : tg_dropout(tg_sqrt(x), 0.5, true);
    EXPECT_SAME_GRADIENT(y, TG_NONE, x, right, 0);
  }
}

// x^w, with a closure in plain arithmetic. It refuses a base between 0 and 1 if `captured` is set.
static tg_tensor power_forward(tg_call *call) {
  const tg_tensor x = call->inputs[0];
  if (call->captured && tg_item(tg_any(tg_logical_and(tg_gt_scalar(x, 0), tg_lt_scalar(x, 1)))))
    tg_tape_fail(t, TG_ERROR_ARGUMENT, "a fraction");
  return tg_pow(x, call->inputs[1]);
}
static tg_tensor power_closure(const tg_call *call, int input, tg_tensor grad) {
  const tg_tensor x = call->inputs[0], scaled = tg_mul(grad, call->output);
  return input == 0 ? tg_div(tg_mul(scaled, call->inputs[1]), x) : tg_sum(tg_mul(scaled, tg_log(x)));
}
static const tg_op POWER = {"power", power_forward, power_closure};

Test(zeros, a_users_closure_need_not_know_of_them) {
  const tg_tensor w = tg_scalar_variable(t, 0.5), x = VARIABLE(TG_F64, 0, 4), padded = VECTOR(TG_F64, NAN, 4);
  const tg_tensor y = tg_apply(&POWER, (const tg_tensor[]){x, w}, 2, NULL, 0);
  EXPECT_GRADIENT(tg_select(y, 0, 1), TG_NONE, x, 0, 0, 0.25);
  EXPECT_GRADIENT(tg_where(VECTOR(TG_BOOL, 0), y, x), TG_NONE, x, 0, 1, 1);
  EXPECT_GRADIENT(tg_square(y), TG_NONE, x, 0, NAN, 1);
  tg_backward(tg_select(y, 0, 1));
  EXPECT_CLOSE(tg_grad(w), 1e-15, 2 * log(4));
  const tg_tensor of_constant = tg_apply(&POWER, (const tg_tensor[]){padded, w}, 2, NULL, 0);
  EXPECT_GRADIENT(tg_select(of_constant, 0, 1), TG_NONE, w, 1e-15, 2 * log(4));
  EXPECT_GRADIENT(of_constant, TG_NONE, w, 0, NAN);
}

static void count_call(const char *message, void *calls) { (void)message, ++*(int *)calls; }

Test(zeros, an_operation_that_refuses_made_up_inputs_causes_no_error) {
  int calls = 0;
  tg_tape_on_error(t, count_call, &calls);
  const tg_tensor x = VARIABLE(TG_F64, 0, 4);
  const tg_tensor y = tg_apply(&POWER, (const tg_tensor[]){x, tg_full(t, TG_F64, TG_NO_DIMS, 0.5)}, 2, "", 1);
  EXPECT_GRADIENT(tg_select(y, 0, 1), TG_NONE, x, 0, NAN, 0.25);
  cr_expect_eq(calls, 0);
}

static tg_tensor same(tg_call *call) { return tg_mul_scalar(call->inputs[0], 1); }
static tg_tensor without_nan(const tg_call *call, int input, tg_tensor grad) {
  return (void)call, (void)input, tg_masked_fill(grad, tg_isnan(grad), 0);
}

Test(zeros, a_closure_that_drops_nan_still_depends_on_its_input) {
  const tg_tensor x = tg_scalar_variable(t, 0), root = tg_sqrt(x);
  EXPECT_GRADIENT(tg_apply(&(tg_op){"guard", same, without_nan}, &root, 1, NULL, 0), TG_NONE, x, 0, INFINITY);
}

Test(zeros, one_that_happens_is_reported_by_the_trap_and_by_a_step) {
  const tg_tensor x = tg_param("x", VECTOR(TG_F32, 0, 1)), loss = tg_sum(tg_cos(tg_sqrt(x)));
  tg_optimizer *sgd = tg_sgd(t, tg_sgd_defaults());
  tg_backward(loss);
  EXPECT_ERROR(tg_step(sgd), TG_ERROR_NOT_FINITE, "\"x\"");
  tg_optimizer_free(sgd);
  tg_tape_trap_non_finite(t, true);
  EXPECT_ERROR(tg_backward(loss), TG_ERROR_NOT_FINITE, "sqrt");
  EXPECT_ERROR(tg_derivative(loss, x), TG_ERROR_NOT_FINITE, "sqrt");
}

Test(zeros, mending_leaves_no_trace) {
  const tg_tensor x = VARIABLE(TG_F32, 0, 4), loss = tg_sum(tg_dropout(dead_relu_times_root_function(x), 0.25, true));
  const tg_random_state random = tg_tape_random_state(t);
  const uint32_t count = node_count();
  tg_backward(loss);
  const size_t memory = tg_tape_memory(t);
  for (int round = 0; round < 20; round++) tg_zero_grad(t), tg_backward(loss);
  cr_expect_eq(node_count(), count);
  cr_expect_leq(tg_tape_memory(t), memory);
  cr_expect_eq(tg_tape_random_state(t).draws, random.draws);
  cr_expect_eq(value_at(tg_grad(x), 0), 0);
}

static tg_tensor of_every_kind(tg_tensor x) {
  const tg_tensor w = tg_full(x.tape, TG_F32, TG_NO_DIMS, 0.5), dead = tg_relu(tg_sub_scalar(x, 1));
  const tg_tensor root = tg_apply(&POWER, (const tg_tensor[]){x, w}, 2, NULL, 0);
  const tg_tensor rows = ROWS(tg_add(tg_mul(dead, root), record(RECOMPUTED, tg_relu, dead)), 2);
  return tg_sqrt(tg_matmul(
      rows, tg_logsumexp_over(tg_pad(tg_transpose(rows, 0, 1), TG_DIMS(0, 1), -INFINITY), TG_DIMS(1), false)));
}

Test(zeros, mending_at_the_memory_limit_is_right_or_an_error) {
  int outcomes[2] = {0};
  for (size_t spare = 0; spare < 1500000 && outcomes[1] < 4; spare += 4001) {
    tg_tape *tape = tg_tape_new();
    int calls = 0;
    tg_tape_on_error(tape, count_call, &calls);
    const tg_tensor x = tg_variable(tape, TG_F32, TG_DIMS(3000), NULL), loss = tg_sum(of_every_kind(x));
    tg_tape_set_recording(tape, spare % 2);
    tg_tape_set_memory_limit(tape, tg_tape_memory(tape) + spare);
    const double size = tg_item(tg_norm(tg_derivative(loss, x)));
    cr_assert(calls ? calls == 1 && tg_tape_status(tape) == TG_ERROR_MEMORY : size == 0, "%g %s", size,
              tg_tape_error(tape));
    outcomes[!calls]++;
    tg_tape_free(tape);
  }
  cr_expect(outcomes[0] > 20 && outcomes[1], "%d and %d", outcomes[0], outcomes[1]);
}
