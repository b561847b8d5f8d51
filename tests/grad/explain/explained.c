#include "tests/grad/explain/explained.h"

#include <stdlib.h>

static char *text;
static size_t length;

static FILE *start_text(void) {
  free(text);
  return open_memstream(&text, &length);
}

const char *explained(tg_tensor y, tg_explain_format format) {
  FILE *out = start_text();
  tg_explain(y, format, out);
  fclose(out);
  return text;
}

const char *explained_function(tg_function f, const tg_tensor *inputs, int count, tg_view view,
                               tg_explain_format format) {
  FILE *out = start_text();
  tg_explain_function(t, f, inputs, count, NULL, view, format, out);
  fclose(out);
  return text;
}

const char *slope_text(tg_tensor y, int input) {
  FILE *out = start_text();
  tg_explain_slope(y, input, out);
  fclose(out);
  return text;
}

tg_tensor named_scalar(const char *name, double value) { return tg_label(tg_scalar_variable(t, value), name); }

const char *compare_text(const char *whole, const char *part, bool wanted) {
  static char message[8192];
  if ((strstr(whole, part) != NULL) == wanted) return "";
  snprintf(message, sizeof message, "\"%.500s\" is %s:\n%.7000s", part, wanted ? "not in" : "in", whole);
  return message;
}
