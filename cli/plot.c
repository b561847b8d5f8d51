// tapegrad plot
#include "cli/view.h"

enum { DEFAULT_ORDER = 2 };

int plot_command(request *asked) {
  static viewed v;
  tg_tensor y;
  if (!prepare_view(asked, &v, &y)) return EXIT_MISTAKE;
  if (v.ranges != 1) return refuse("plot needs exactly one range, as in x=-3..3; give each other name one value");
  if (tg_numel(y) != 1) return refuse("the expression gives a vector, and a plot needs one number; put it in sum(...)");
  if (!asked->has_order) v.view.order = DEFAULT_ORDER;
  const tg_status status =
      tg_plot_function(asked->tape, viewed_expression, v.inputs, asked->given.count, asked, v.view, stdout);
  return status == TG_OK ? 0 : EXIT_MISTAKE;
}
