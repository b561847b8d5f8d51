#include "engine/support/options.h"

#include <math.h>

#include "engine/label.h"
#include "engine/variable.h"

bool tgi_is_in_range(double value, option_range range) {
  return isfinite(value) && (range == ABOVE_ZERO ? value > 0 : value >= 0) && (range != FRACTION || value < 1);
}

bool tgi_check_option(tg_tape *tape, const char *name, double value, option_range range) {
  static const char *const WANTED[] = {
      [ABOVE_ZERO] = "finite and above 0", [AT_LEAST_ZERO] = "finite and at least 0", [FRACTION] = "in [0, 1)"};
  if (tgi_is_in_range(value, range)) return !failed(tape);
  tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is %g, but must be %s%s", name, value, WANTED[range],
           value == 0 ? "; start from the defaults" : "");
  return false;
}

static variable **all_parameters(tg_tape *tape, int *count) {
  *count = 0;
  for (const variable *each = tape->variables; each; each = each->older) *count += each->name && !each->is_state;
  if (!*count) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the tape has no parameters; make them first with tg_param, or list variables");
    return NULL;
  }
  variable **list = tgi_pool_take(tape, *count, sizeof(variable *));
  int left = list ? *count : 0;
  for (variable *each = tape->variables; left; each = each->older) {
    if (each->name && !each->is_state) list[--left] = each;
  }
  return list;
}

variable **tgi_chosen_variables(tg_tape *tape, const tg_tensor *params, int *count) {
  if (failed(tape)) return NULL;
  if (!params && *count == 0) return all_parameters(tape, count);
  if (!params || *count <= 0) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "params is %s, but param_count is %d", params ? "set" : "null", *count);
    return NULL;
  }
  variable **list = tgi_pool_take(tape, *count, sizeof(variable *));
  bool *seen = list ? tgi_pool_take_zeroed(tape, tape->count, sizeof *seen) : NULL;
  for (int i = 0; seen && i < *count && (list[i] = tgi_variable_of(tape, params[i])); i++) {
    if (seen[params[i].index]) {
      tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is listed twice", tgi_describe(tape, list[i]->node).text);
    }
    seen[params[i].index] = true;
  }
  tgi_pool_give(tape, seen);
  if (!failed(tape)) return list;
  tgi_pool_give(tape, list);
  return NULL;
}
