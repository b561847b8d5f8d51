// Watching reverse mode at work.
#pragma once

#include "tapegrad/derivatives.h"

TG_BEGIN_DECLARATIONS

typedef enum {
  TG_EXPLAIN_TEXT,  // the forward list, then one line for each contribution of the reverse sweep
  TG_EXPLAIN_DOT,   // a Graphviz graph
  TG_EXPLAIN_HTML,  // a page that steps through both passes, and needs no other file
} tg_explain_format;

// Writes the tape behind y with every value, local slope and adjoint, in UTF-8 with six significant digits. The
// adjoints are tg_backward's; for a y of several elements they are those of sum(y), and a constant y has none. Tensors
// go by their tg_label or parameter name. Past 120 operations, all but the first and last 30 are folded into one.
// The tape, its gradients and its random numbers are left as they were. TG_ERROR_STALE as for tg_backward, with nothing
// written, and TG_ERROR_FILE if writing fails.
tg_status tg_explain(tg_tensor y, tg_explain_format format, FILE *out);

// What to show of a function, for tg_explain_function and tg_plot_function. Each field may be left out.
typedef struct {
  const char *title;  // such as its formula
  const char *name;   // "f" by default
  int order;          // of the highest derivative, up to 6. An explanation's is at least 1.
  int along;          // the input that derivatives are taken by, and that has the range
  double from, to;    // the range, for an input of one element. Both are 0 if there is none.
  const char *hint;   // what a page with no range says about getting one
} tg_view;

// As tg_explain, for f at the inputs, and ending with a labelled derivative for each float input, used or not. For
// order N, the tape is that of derivative N - 1. With a range, which only TG_EXPLAIN_HTML takes, the page has the curve
// and a slider of up to 123 positions, and opens at the one nearest to that input's value. f runs on variables that
// copy the inputs and their labels, with the same random numbers each time, and with tg_assign doing nothing.
tg_status tg_explain_function(tg_tape *tape, tg_function f, const tg_tensor *inputs, int count, const void *captured,
                              tg_view view, tg_explain_format format, FILE *out);

// ---- Elementwise operations by name, for calculators and other front ends ----

typedef struct {
  const char *name;  // static text: that of the public function, less "tg_"
  int inputs;
  int parameters;  // how many of the last inputs must be constants, such as the slope of leaky_relu
} tg_elementwise_info;

// Returns how many elementwise operations there are, and puts up to `room` of them in `list`, in no set order.
int tg_elementwise_list(tg_elementwise_info *list, int room);
// Applies one of them, broadcasting its inputs. TG_ERROR_ARGUMENT for an unknown name, the wrong number of inputs, or a
// parameter that depends on a variable.
tg_tensor tg_elementwise(const char *name, const tg_tensor *inputs, int count);
// Writes the slope of y with respect to one of its inputs as tg_explain shows it, such as "1/(x ln 10)", with no
// newline. Inputs go by their labels, or else as a, b and c. TG_ERROR_ARGUMENT unless y is the result of an elementwise
// operation that has a slope for that input.
tg_status tg_explain_slope(tg_tensor y, int input, FILE *out);

TG_END_DECLARATIONS
