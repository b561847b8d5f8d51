// Charts one above another, for what tg_write_chart's single pair of axes cannot show.
#pragma once

#include "tapegrad/charts.h"

// A chart's one line and the values that it shows. Its name stands above it.
typedef struct {
  tg_series line;
  double low, high;  // both 0 for all the values
} panel;

// Each text may be null. Fails the tape if writing does.
void tgi_write_panels(tg_tape *tape, const panel *panels, int count, const char *title, const char *subtitle,
                      const char *x_label, FILE *out);
