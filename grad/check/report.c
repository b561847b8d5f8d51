// A report for other programs to read.
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/shape.h"
#include "tapegrad/check.h"

const char *tg_verdict_name(tg_verdict verdict) {
  static const char *const NAMES[] = {"ERROR", "PASSED", "FAILED", "INCONCLUSIVE"};
  return (unsigned)verdict <= TG_CHECK_INCONCLUSIVE ? NAMES[verdict] : "unknown";
}

// JSON is UTF-8. In text that is not, each byte beyond ASCII becomes a question mark.
static json_t *text_value(const char *text, size_t most) {
  if (!text) return json_null();
  json_t *value = json_stringn(text, strnlen(text, most));
  char *plain = value ? NULL : strndup(text, most);
  if (!plain) return value;
  for (char *at = plain; *at; at++) *at = *at & 0x80 ? '?' : *at;
  value = json_string(plain);
  free(plain);
  return value;
}

static json_t *number_value(double x) { return isfinite(x) ? json_real(x) : json_null(); }

static json_t *position_value(const tg_dims *position) {
  json_t *list = json_array();
  for (int axis = 0; axis < smaller(position->count, TG_MAX_RANK); axis++) {
    if (json_array_append_new(list, json_integer(position->at[axis])) == 0) continue;
    json_decref(list);
    return NULL;
  }
  return list;
}

tg_status tg_write_report(const tg_check_report *report, const char *name, FILE *out) {
  if (!report || !out) return TG_ERROR_ARGUMENT;
  const struct {
    const char *key;
    json_t *value;
  } fields[] = {{"name", text_value(name, PTRDIFF_MAX)},
                {"verdict", json_string(tg_verdict_name(report->verdict))},
                {"op", text_value(report->op, sizeof report->op)},
                {"input", json_integer(report->input)},
                {"order", json_integer(report->order)},
                {"position", position_value(&report->position)},
                {"checked", json_integer(report->checked)},
                {"failed", json_integer(report->failed)},
                {"kinks", json_integer(report->kinks)},
                {"unresolved", json_integer(report->unresolved)},
                {"resolution", number_value(report->resolution)},
                {"analytic", number_value(report->analytic)},
                {"numeric", number_value(report->numeric)},
                {"numeric_error", number_value(report->numeric_error)},
                {"message", text_value(report->message, sizeof report->message)}};
  json_t *object = json_object();
  tg_status status = TG_OK;
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
    if (json_object_set_new(object, fields[i].key, fields[i].value) != 0) status = TG_ERROR_MEMORY;
  }
  if (status == TG_OK && (json_dumpf(object, out, 0) != 0 || fputc('\n', out) == EOF || fflush(out) != 0)) {
    status = TG_ERROR_FILE;
  }
  json_decref(object);
  return status;
}
