// One kind of optimiser: its settings, the moments that it keeps, and its arithmetic.
#pragma once

#include <float.h>

#include "engine/operation.h"
#include "engine/support/options.h"

// Those of every kind, but for the learning rate. One that a kind lacks is 0.
typedef struct {
  double momentum, weight_decay, beta1, beta2, alpha, eps;
  bool nesterov, coupled_decay, centered;
} optimizer_settings;

// A field of those, by the name that options and files give it.
typedef struct {
  const char *name;
  size_t offset;
  tg_dtype dtype;  // f64 or bool
  option_range range;
} setting;
#define NUMBER_SETTING(field, range) \
  { #field, offsetof(optimizer_settings, field), TG_F64, range }
#define FLAG_SETTING(field) \
  { #field, offsetof(optimizer_settings, field), TG_BOOL, AT_LEAST_ZERO }
enum { MOST_SETTINGS = 5 };

// What a rule may keep for each element. Those before MOMENTUM have the gradient's size, so what holds a gradient holds
// them; a mean square would need twice the range.
typedef enum {
  ROOT,       // of the running mean square, or of the variance
  MEAN,       // the running mean
  MEAN_REST,  // what rounding left out of that
  MOMENTUM,
  MAX_MOMENTS
} moment_kind;

// What moments are multiplied by beside such an eps, or 0 for an ordinary one: see update_loop.h.
static inline double lift_for(double eps, tg_dtype dtype) {
  const bool is_f64 = dtype == TG_F64;
  const double lift = is_f64 ? 0x1p128 : 0x1p64, largest = is_f64 ? DBL_MAX : FLT_MAX;
  return eps > 0 && eps < (is_f64 ? 0x1p-680 : 0x1p-60) ? lift : eps > largest * 0x1p-60 ? 1 / lift : 0;
}

// A run of one parameter's elements. The arrays are of real_type(its dtype).
typedef struct {
  void *value;
  const void *grad;
  void *moments[MAX_MOMENTS];
  int64_t count;
  double rate;
  const double *factors;
} update_call;

typedef struct {
  const char *name;                     // "sgd", "adamw"
  setting settings[MOST_SETTINGS + 1];  // up to a null name
  double nanoseconds;                   // to update an element
  // Its name in files, or null if these settings do without it.
  const char *(*moment_name)(const optimizer_settings *settings, moment_kind moment);
  void (*prepare)(const optimizer_settings *settings, int64_t step, double *factors);  // optional
  void (*update)(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k);
  // The same two in exported C, where the settings are numbers by their names. The first may read `rate` and `steps`.
  // The second changes p, and those of root, mean, rest and buffer that it keeps, by the gradient g.
  void (*prepare_c)(c_writer *w, const optimizer_settings *settings);  // optional
  void (*update_c)(c_writer *w, const optimizer_settings *settings);
} update_rule;
