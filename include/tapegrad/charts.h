// Line charts as SVG.
#pragma once

#include "tapegrad/explain.h"

TG_BEGIN_DECLARATIONS

// One line. It has a gap at each point that is not finite, and a point between two gaps is drawn as a dot.
typedef struct {
  const char *name;  // for the legend; may be null
  const double *x;   // null for 0, 1, 2...
  const double *y;
  int64_t count;
} tg_series;

typedef struct {
  const char *title, *x_label, *y_label;  // each may be null
  bool log_y;                             // values of 0 or less are then gaps too
  double y_low, y_high;                   // the range shown, which lines may leave; by default all the values
} tg_chart_options;

// Writes an SVG document with up to 16 series on shared axes. Texts are UTF-8, and stay text whatever they hold. The
// tape only receives errors: TG_ERROR_ARGUMENT for a null array, a bad count or an empty range, and TG_ERROR_FILE.
tg_status tg_write_chart(tg_tape *tape, const tg_series *series, int count, tg_chart_options options, FILE *out);
// The same to a file, which is replaced all at once as by tg_save.
tg_status tg_save_chart(tg_tape *tape, const tg_series *series, int count, tg_chart_options options, const char *path);

// Writes an SVG document with a panel for f and one for each derivative, over the view's range. Lines have gaps at
// jumps, and leave their panel at poles. f gives one element (TG_ERROR_SHAPE), and runs as for tg_explain_function.
// TG_ERROR_ARGUMENT if there is no range, or f is nowhere finite in it.
tg_status tg_plot_function(tg_tape *tape, tg_function f, const tg_tensor *inputs, int count, const void *captured,
                           tg_view view, FILE *out);

TG_END_DECLARATIONS
