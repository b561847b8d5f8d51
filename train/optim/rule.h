// One kind of optimiser: its settings, the moments that it keeps, and its arithmetic.
#pragma once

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
} update_rule;
