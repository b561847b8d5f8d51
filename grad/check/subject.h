// A function under test, and the ways in which its gradient is computed.
#pragma once

#include "grad/check/session.h"

// The first two run on the inputs widened to f64, where the least fault in a formula shows. The rest run as given.
typedef enum { WIDE_STORED, WIDE_RECORDED, STORED, ADDED, IN_PLACE, RECORDED, WAY_COUNT } claim_way;
static inline bool is_wide(claim_way how) { return how < STORED; }
static inline bool is_recorded(claim_way how) { return how == WIDE_RECORDED || how == RECORDED; }

typedef struct subject subject;
struct subject {
  check *check;
  // What it is: one node; a user's function; or the gradient of a lower subject, whose upstream is its last input.
  const node *node;
  tg_function function;
  const void *captured;
  const subject *lower;
  const char *name;  // in messages; null to name the node
  int order;

  int count;
  tg_tensor *given;  // its inputs. Those under test are variables.
  tg_tensor *wide;   // the same with floats in f64; null if they are all f64, or it runs only as given
  tg_tensor *moved;  // room for the inputs of one run
  tg_tensor seen;    // its result on `given`
  tg_tensor base;    // and on the inputs that differences are taken from: `wide`, or else `given`
  // The narrowest float type that a gradient passes through: as given, and where differences are taken.
  tg_dtype given_type, base_type;
};

// Each of these runs the subject once or twice. False if the check is over, or this subject cannot be checked.
bool tgi_node_subject(subject *s, check *c, const node *y, const char *name);
bool tgi_function_subject(subject *s, check *c, tg_function f, const tg_tensor *inputs, int count,
                          const void *captured);
bool tgi_higher_subject(subject *s, const subject *lower);

// The node or function that a subject is, or is a derivative of.
static inline const subject *root_of(const subject *s) { return s->lower ? root_of(s->lower) : s; }
static inline const node *given_input(const subject *s, int i) { return node_at(s->check->tape, s->given[i].index); }
place_text tgi_subject_name(const subject *s);
// Makes the check inconclusive, because the tape's error says that the subject's order cannot be had.
void tgi_doubt_order(const subject *s);

bool tgi_has_way(const subject *s, claim_way how);

// Runs the subject on other inputs, which are all as given or all widened.
tg_tensor tgi_run_subject(const subject *s, const tg_tensor *in, bool wide);

// The result with one input replaced. False where the subject refuses those values or changes its shape.
bool tgi_evaluate(const subject *s, int input, const double *values, double *result);

// The gradient of sum(result * upstream) for one input, computed in one way. With `shaken`, the inputs are first moved
// by a few roundings. For ADDED, `claim` holds the stored gradient on entry. False, with the tape failed, on an error.
bool tgi_claim(const subject *s, claim_way how, int input, const double *upstream, bool shaken, double *claim);

// A constant holding the values, rounded to its type.
tg_tensor tgi_from_doubles(tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const double *values);

// The spacing of a float type's numbers above 1, its smallest normal number, and its largest number.
typedef struct {
  double epsilon, least, most;
} float_limits;
float_limits tgi_limits_of(tg_dtype dtype);
