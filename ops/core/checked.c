#include "ops/core/checked.h"

#include <inttypes.h>

#include "ops/core/c_writer.h"
#include "ops/core/rows.h"
#include "ops/core/run.h"

static void checked_shape(tg_tape *tape, node *y) { tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[0])); }

static void checked_forward(tg_tape *tape, node *y) {
  const integer_rule *rule = capture_of(y);
  const row_job x = {.dtype = y->dtype, .from = data_of(y->in[0])};
  for (int64_t i = 0; i < numel_of(y); i++) {
    const int64_t value = integer_at(&x, i);
    const bool is_in_range = value >= rule->least && value <= rule->most;
    if (is_in_range && !(rule->why_not && value == rule->excluded)) continue;
    const tg_dims position = tgi_position(shape_of(y), i);
    if (is_in_range) {
      tgi_fail(tape, TG_ERROR_ARGUMENT, "the %s at %s is %" PRId64 ", %s", rule->what, SHAPE_TEXT(&position), value,
               rule->why_not);
    } else {
      tgi_fail(tape, TG_ERROR_INDEX, "the %s at %s is %" PRId64 "; it must be from %" PRId64 " to %" PRId64, rule->what,
               SHAPE_TEXT(&position), value, rule->least, rule->most);
    }
    return;
  }
  tgi_convert(data_of(y), y->dtype, x.from, y->dtype, numel_of(y));
}

static void checked_c(c_writer *w, const node *y) {
  const integer_rule *rule = capture_of(y);
  C_INPUTS(w, "x");
  C_SIZES(w, {"COUNT", numel_of(y)});
  tgi_c(w, "for (int i = 0; i < COUNT; i++) {\nconst int64_t value = y[i] = x[i];\n");
  if (rule->least > INT64_MIN) tgi_c(w, "if (value < %" PRId64 ") return $bad_index;\n", rule->least);
  if (rule->most < INT64_MAX) tgi_c(w, "if (value > %" PRId64 ") return $bad_index;\n", rule->most);
  if (rule->why_not) tgi_c(w, "if (value == %" PRId64 ") return $bad_value;\n", rule->excluded);
  tgi_c(w, "}\n");
}

OPERATION(checked_op) = {.name = "checked_integers",
                         .shape = checked_shape,
                         .forward = checked_forward,
                         .write_c = checked_c,
                         .capture_size = sizeof(integer_rule),
                         .types = TAKES_ANY,
                         .refuses_values = true,
                         .internal = true};

tg_tensor tgi_checked_integers(tg_tensor x, integer_rule rule) { return tgi_record(x.tape, &checked_op, &x, 1, &rule); }
