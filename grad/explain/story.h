// What an explanation says, in any format: the tape's nodes, then each contribution of the reverse sweep.
#pragma once

#include "grad/explain/curve.h"
#include "grad/explain/words.h"

typedef enum { ENTRY_CONSTANT, ENTRY_VARIABLE, ENTRY_OPERATION, ENTRY_FOLD } entry_kind;

// A node, or all the folded ones together.
typedef struct {
  entry_kind kind;
  const node *node;                 // null for the fold
  const char *name, *adjoint_name;  // "x", "dx"
  const char *formula;              // of an operation: "log10(x)"
  const char *value;                // null for the fold
  const char *adjoint;              // null if no gradient reaches it
  const char *note;                 // or null
  bool warns;                       // its note tells of inf or NaN
} entry;

// An operation's use of an input, and what goes back along it. Its ends are indices of entries.
typedef struct {
  int from, to;
  int contribution;  // its index, or -1 if no gradient passes
} edge;

// dx += dv1 * 1/(x ln 10) = 3 * 0.217147 = 0.651442
typedef struct {
  int edge;
  const char *target;   // "dx"
  const char *formula;  // "dv1 * 1/(x ln 10)"
  const char *factors;  // "3 * 0.217147", or null
  const char *slope;    // "0.217147", or null
  const char *share;    // "0.651442"; null if it comes from the fold
  const char *total;    // the target's adjoint now, or null if that is just the share
  const char *note;     // or null
  bool warns;           // its note tells of 0 times inf or NaN
} contribution;

// A derivative that the story ends with.
typedef struct {
  const char *label;  // "dx", or "∂²f/∂y∂x"
  const char *value;
  const char *note;  // or null
} conclusion;

typedef struct {
  words words;
  entry *entries;  // in the tape's order, so y is the last
  edge *edges;
  contribution *contributions;  // in the sweep's order
  conclusion *conclusions;
  conclusion *own_derivatives;  // of each order, by each variable alone
  int entry_count, edge_count, contribution_count, conclusion_count, own_derivative_count;
  int64_t unlisted_variables;

  const char *seed_note;  // what the adjoints are, or why there are none
  const char *heading;    // of the conclusions: "Gradient", "Second derivatives"
  // Each of these may be null.
  const char *title;
  const char *point;      // "x = 1, y = 2"
  const char *lead;       // which derivative the tape computes
  const char *problem;    // why the function has no value there
  const char *fold_note;  // where 0 met inf or NaN out of sight

  double x, y, slope;  // of the tangent, for a study with a range
} story;

// Of the tape behind y. `of` is null, or the study whose last derivative y is. False, with the tape failed, if it could
// not be told. Either way the caller frees it.
bool tgi_tell_story(tg_tape *tape, const node *y, const study *of, story *s);
void tgi_free_story(story *s);

// One story, or one for each position of a slider.
typedef struct {
  const story *stories;
  int count, opens_at;
  const char *hint;                             // with no slider: how to get one
  const curve *curve;                           // with one
  const char *along, *curve_name, *slope_name;  // "x", "f", "df/dx"
} page;

void tgi_write_text(const story *s, FILE *out);
void tgi_write_dot(const story *s, FILE *out);
void tgi_write_html(const page *p, FILE *out);
