#include "cli/view.h"

#include <math.h>
#include <string.h>

tg_tensor viewed_expression(const tg_tensor *inputs, const void *captured) {
  const request *asked = captured;
  assignments moved = asked->given;
  for (int i = 0; i < moved.count; i++) moved.at[i].value = inputs[i];
  tg_tensor y;
  mistake problem;
  if (read_expression(asked->tape, asked->expression, &moved, &y, &problem)) return y;
  print_mistake(asked->expression, &problem, stderr);
  return TG_NONE;
}

// The name that was typed before an =, or else f, unless a variable has that.
static void choose_title(const request *asked, viewed *v) {
  if (read_result_name(asked->expression, v->name)) {
    snprintf(v->title, sizeof v->title, "%s", asked->expression);
    return;
  }
  for (const char *letter = "fghFGH"; *letter && !*v->name; letter++) {
    *v->name = *letter;
    for (int i = 0; i < asked->given.count; i++) {
      if (strcmp(asked->given.at[i].name, v->name) == 0) *v->name = '\0';
    }
  }
  snprintf(v->title, sizeof v->title, "%.1s = %s", *v->name ? v->name : "f", asked->expression);
}

static bool take_range(const assignment *x, tg_view *view) {
  if (tg_numel(x->value) == 1 && tg_numel(x->end) == 1) {
    view->from = tg_item(x->value);
    view->to = tg_item(x->end);
  }
  if (view->from < view->to && isfinite(view->to - view->from)) return true;
  return !refuse("a range goes from one finite number up to a larger one, as in %s=-3..3", x->name);
}

bool prepare_view(request *asked, viewed *v, tg_tensor *value) {
  *v = (viewed){.view = {v->title, v->name, asked->order}};
  if (!evaluate(asked, value)) return false;
  choose_title(asked, v);
  for (int i = asked->given.count - 1; i >= 0; i--) {
    const assignment *x = &asked->given.at[i];
    v->inputs[i] = x->value;
    if (x->end.tape || (x->used && !v->ranges)) v->view.along = i;
    if (x->end.tape && !v->ranges++ && !take_range(x, &v->view)) return false;
  }
  return true;
}
