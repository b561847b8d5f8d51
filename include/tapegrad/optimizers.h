// Optimisers. Each takes the same steps as its namesake in PyTorch, and keeps to its formula where that one overflows,
// underflows or cancels.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// An optimiser updates the variables in `params`, or if that is null, every tg_param on the tape when it is made. It
// allocates all its state then, within the tape's memory limit. For an f16 or bf16 variable it updates an f32 copy.
// Its errors go to its tape. Calls on a null optimiser, or on one whose tape was freed, do nothing.
typedef struct tg_optimizer tg_optimizer;

// Start from the defaults: a learning rate or an eps of zero is refused here.
typedef struct {
  double learning_rate, momentum, weight_decay;
  bool nesterov;
  const tg_tensor *params;
  int param_count;
} tg_sgd_options;

typedef struct {
  double learning_rate, beta1, beta2, eps, weight_decay;
  const tg_tensor *params;
  int param_count;
  bool coupled_decay;  // add weight_decay * p to the gradient, as PyTorch's Adam does, instead of shrinking p
} tg_adamw_options;

typedef struct {
  double learning_rate, alpha, eps, weight_decay, momentum;
  bool centered;
  const tg_tensor *params;
  int param_count;
} tg_rmsprop_options;

// Rate 0.001, and nothing else.
tg_sgd_options tg_sgd_defaults(void);
// Rate 0.001, betas 0.9 and 0.999, eps 1e-8 and no weight decay, which is Adam.
tg_adamw_options tg_adamw_defaults(void);
// Rate 0.01, alpha 0.99, eps 1e-8.
tg_rmsprop_options tg_rmsprop_defaults(void);

// Stochastic gradient descent, to be freed with tg_optimizer_free. Null on failure: TG_ERROR_ARGUMENT for an option out
// of range, no parameters, one listed twice or one that is not a variable. The list is copied.
tg_optimizer *tg_sgd(tg_tape *tape, tg_sgd_options options);
// AdamW, which with no weight decay is Adam. It fails as tg_sgd does, and is freed with tg_optimizer_free.
tg_optimizer *tg_adamw(tg_tape *tape, tg_adamw_options options);
// RMSprop, likewise.
tg_optimizer *tg_rmsprop(tg_tape *tape, tg_rmsprop_options options);
// May come before or after tg_tape_free.
void tg_optimizer_free(tg_optimizer *optimizer);

// The rate for later steps: finite and at least 0, or TG_ERROR_ARGUMENT.
void tg_set_learning_rate(tg_optimizer *optimizer, double rate);
// The current rate; NaN for a null optimiser.
double tg_learning_rate(const tg_optimizer *optimizer);
// How many steps have succeeded. tg_load_training restores it, so a loop that counts by it resumes where it stopped.
int64_t tg_step_count(const tg_optimizer *optimizer);

// Scales the parameters' gradients down so that their joint Euclidean norm is at most `most` (at least 0, and INFINITY
// only measures). Returns the norm before, or NaN on error. Gradients that are not finite are left for tg_step.
double tg_clip_grad_norm(tg_optimizer *optimizer, double most);
// Clamps each finite element of the parameters' gradients to [-most, most].
tg_status tg_clip_grad_value(tg_optimizer *optimizer, double most);

// All or nothing: updates the parameters that have a gradient, and clears those gradients. A NaN or an infinity in one
// is TG_ERROR_NOT_FINITE, as is a gradient so large that the step would overflow, and a parameter rewound away is
// TG_ERROR_STALE; then values, gradients and state stay as they were. Tensors computed from the old values can still be
// read, but no longer differentiated.
tg_status tg_step(tg_optimizer *optimizer);
// tg_zero_grad for this optimiser's parameters alone, as when one model's loss has reached another's parameters.
void tg_optimizer_zero_grad(tg_optimizer *optimizer);

// ---- L-BFGS, for smooth losses over all the data at once, such as likelihoods ----

typedef struct {
  int max_iterations;         // default 1000
  int history;                // of steps, from which curvature is estimated; default 20, at most 1000
  double gradient_tolerance;  // stop when no element of the gradient is larger; by default go on while the loss falls
  const tg_tensor *params;
  int param_count;
} tg_lbfgs_options;

typedef enum {
  TG_LBFGS_ERROR,           // see the tape
  TG_LBFGS_SMALL_GRADIENT,  // within the tolerance
  TG_LBFGS_NO_LOWER_LOSS,   // a minimum to within rounding; or, if the gradient is not small, a kink or an edge
  TG_LBFGS_ITERATION_LIMIT,
} tg_lbfgs_stop;

typedef struct {
  tg_lbfgs_stop stop;
  double loss, largest_gradient;  // at the values that the parameters are left with; NaN on error
  int64_t iterations, evaluations;
} tg_lbfgs_result;

// Minimises loss(context), which computes one element from the parameters, and leaves them at the best values seen.
// Each call of `loss` sees the same random numbers, assigns nothing, and has what it makes rewound. Where the loss or
// its gradient is not finite the search backs off, but at the start that is TG_ERROR_NOT_FINITE. On any error, or a C++
// exception out of `loss`, the parameters get their first values back. Frozen ones are left out, and gradient sums are
// left alone. The loss may have any scale. f64 parameters fit best.
tg_lbfgs_result tg_lbfgs(tg_tape *tape, tg_tensor (*loss)(void *context), void *context, tg_lbfgs_options options);

// ---- Least squares, for curve fits ----

// As for tg_lbfgs. The loss is the sum of the squares of the residuals.
typedef struct {
  int max_iterations;
  double gradient_tolerance;
  const tg_tensor *params;
  int param_count;
} tg_least_squares_options;

typedef struct {
  tg_lbfgs_stop stop;
  double loss, largest_gradient;
  int64_t iterations, evaluations;
  // A new f64 constant with one number for each element of each parameter, in the order given or else oldest first: the
  // roots of the diagonal of (J^T J)^-1 loss / (residuals - rank of J), as from SciPy's curve_fit. It is 0 for a frozen
  // parameter, and infinite where the residuals do not determine the element, or are too few to show their spread.
  tg_tensor standard_errors;
} tg_least_squares_result;

// Minimises the sum of the squares of residuals(context), a float tensor of any shape, by Levenberg and Marquardt's
// method. The function, the parameters and errors are treated as by tg_lbfgs; no residuals at all is TG_ERROR_SHAPE.
// Neither the residuals' scale nor any parameter's matters. For m residuals and n elements of parameters, an iteration
// takes a Jacobian, time m n^2 + n^3 and memory m n + n^2.
tg_least_squares_result tg_least_squares(tg_tape *tape, tg_tensor (*residuals)(void *context), void *context,
                                         tg_least_squares_options options);

TG_END_DECLARATIONS
