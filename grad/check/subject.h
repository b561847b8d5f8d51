// A function under test.
#pragma once

#include <math.h>
#include <string.h>

#include "grad/check/session.h"

typedef struct subject subject;
struct subject {
  check *check;
  // What it is: one node; a user's function; or the gradient of a lower subject, whose upstream is its last input.
  const node *node;
  tg_function function;
  const void *captured;
  const subject *lower;
  const char *name;                // in messages; null to name the node
  const operation *reference;      // runs in the node's place on widened inputs, and has no gradient; or null
  const char *const *input_names;  // or null
  int order;
  bool is_opaque;  // it runs a user's forward and backward code, which may do more than its types say

  int count;
  tg_tensor *given;  // its inputs. Those under test are variables.
  tg_tensor *wide;   // the same with floats in f64; null if they are all f64, or it runs only as given
  tg_tensor *moved;  // room for the inputs of one run
  tg_tensor seen;    // its result on `given`
  tg_tensor base;    // and on the inputs that differences are taken from: `wide`, or else `given`
  // The narrowest float type that a gradient passes through: as given, and where differences are taken.
  tg_dtype given_type, base_type;

  struct {
    double relative, usual_result;  // a result y is good to about relative * (|y| + usual_result)
    double of_few;    // the same when few elements move, and most roundings of a long sum stay as they were
    double of_slope;  // how far an iteration that is cut short may leave a slope, relatively
  } noise;
};

// Inputs that are tried together: those from `first` up to `end` that need a gradient, with their elements end to end.
typedef struct {
  int first, end;
} input_range;

// Each of these runs the subject once or twice. False if the check is over, or this subject cannot be checked.
bool tgi_node_subject(subject *s, check *c, const node *y, const operation *reference);
bool tgi_function_subject(subject *s, check *c, tg_function f, const tg_tensor *inputs, int count,
                          const void *captured);
bool tgi_higher_subject(subject *s, const subject *lower);

// The node or function that a subject is, or is a derivative of.
static inline const subject *root_of(const subject *s) { return s->lower ? root_of(s->lower) : s; }
static inline const node *given_input(const subject *s, int i) { return node_at(s->check->tape, s->given[i].index); }
place_text tgi_subject_name(const subject *s);
// Makes the check inconclusive, because the tape's error says that the subject's order cannot be had.
void tgi_doubt_order(const subject *s);

// The number of elements in the range. Their values too, unless `values` is null.
int64_t tgi_read_inputs(const subject *s, input_range range, double *values);

// Runs the subject on other inputs, which are all as given or all widened.
tg_tensor tgi_run_subject(const subject *s, const tg_tensor *in, bool wide);

// The base's result with some inputs replaced. False where the subject refuses those values or changes its shape.
bool tgi_evaluate(const subject *s, input_range range, const double *values, double *result);

// A constant holding the values, rounded to its type.
tg_tensor tgi_from_doubles(tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const double *values);
tg_tensor tgi_variable_like(tg_tape *tape, const node *x, const double *values);

// The spacing of a float type's numbers above 1, its smallest normal number, and its largest number.
typedef struct {
  double epsilon, least, most;
} float_limits;
float_limits tgi_limits_of(tg_dtype dtype);

// `step` cut to a whole number of the spacings that a type of this epsilon has at `farthest`, so that sums are exact.
static inline double whole_spacings(double step, double farthest, double epsilon) {
  uint64_t bits;
  memcpy(&bits, &farthest, sizeof bits);
  bits &= 0x7FF0000000000000U;  // the power of two at or below it
  double spacing;
  memcpy(&spacing, &bits, sizeof spacing);
  spacing *= epsilon;
  return spacing > 0 && isfinite(spacing) ? (double)(int64_t)(step / spacing) * spacing : 0;
}

// fmax without its call, for loops over every element. It passes on a NaN in b.
static inline double greater(double a, double b) { return a > b ? a : b; }
