#include "grad/explain/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

enum { MOST_LABEL_BYTES = 48 };

struct phrase {
  struct phrase *older;
  char text[];
};

void tgi_free_words(words *w) {
  while (w->newest) {
    struct phrase *spent = w->newest;
    w->newest = spent->older;
    tgi_pool_give(w->tape, spent);
  }
}

const char *tgi_say(words *w, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  struct phrase *made = failed(w->tape) ? NULL : tgi_pool_take(w->tape, 1, sizeof *made + bytes);
  if (!made) return "";
  made->older = w->newest;
  w->newest = made;
  va_start(arguments, format);
  vsnprintf(made->text, bytes, format, arguments);
  va_end(arguments);
  return made->text;
}

const char *tgi_say_lines(words *w, const char *first, const char *second) {
  return first && second ? tgi_say(w, "%s\n%s", first, second) : first ? first : second;
}

const char *tgi_say_number(words *w, double value) {
  return isnan(value) ? "nan" : value == 0 ? "0" : tgi_say(w, "%.6g", value);
}

static const char *say_element(words *w, const void *data, tg_dtype dtype, int64_t index) {
  if (dtype == TG_I64) return tgi_say(w, "%" PRId64, ((const int64_t *)data)[index]);
  const double value = tgi_read(data, dtype, index);
  if (dtype == TG_BOOL) return value != 0 ? "true" : "false";
  return is_float(dtype) ? tgi_say_number(w, value) : tgi_say(w, "%.0f", value);
}

// `slice` counts the sub-tensors whose first axis is `axis`.
static const char *say_slice(words *w, const void *data, tg_dtype dtype, const tg_dims *shape, int axis,
                             int64_t slice) {
  if (axis == shape->count) return say_element(w, data, dtype, slice);
  const char *list = "";
  for (int64_t i = 0; i < shape->at[axis]; i++) {
    const char *item = say_slice(w, data, dtype, shape, axis + 1, slice * shape->at[axis] + i);
    list = tgi_say(w, "%s%s%s", list, i ? ", " : "", item);
  }
  return tgi_say(w, "[%s]", list);
}

static const char *say_sizes(words *w, const tg_dims *shape) {
  const char *text = tgi_say(w, "%" PRId64, shape->at[0]);
  for (int axis = 1; axis < shape->count; axis++) text = tgi_say(w, "%s×%" PRId64, text, shape->at[axis]);
  return text;
}

static const char *noun_for(const tg_dims *shape) { return shape->count == 2 ? "matrix" : "tensor"; }

const char *tgi_say_shape(words *w, const tg_dims *shape) {
  if (shape->count == 0) return "one number";
  const char *sizes = say_sizes(w, shape);
  return shape->count == 1 ? tgi_say(w, "a vector of %s", sizes) : tgi_say(w, "a %s %s", sizes, noun_for(shape));
}

const char *tgi_say_tensor(words *w, const void *data, tg_dtype dtype, const tg_dims *shape) {
  const int64_t count = tgi_span(shape, 0, shape->count);
  if (count && count <= MOST_ELEMENTS_IN_FULL) return say_slice(w, data, dtype, shape, 0, 0);
  double least = INFINITY, most = -INFINITY, sum = 0;
  int64_t finite = 0;
  for (int64_t i = 0; i < count; i++) {
    const double value = tgi_read(data, dtype, i);
    if (!isfinite(value)) continue;
    finite++;
    sum += value;
    if (value < least) least = value;
    if (value > most) most = value;
  }
  const char *sizes = say_sizes(w, shape), *type = tg_dtype_name(dtype);
  const char *text = shape->count == 1 ? tgi_say(w, "%s vector of %s", type, sizes)
                                       : tgi_say(w, "%s %s %s", sizes, type, noun_for(shape));
  if (!finite) return tgi_say(w, "%s: %s", text, count ? "none finite" : "empty");
  text = least == most ? tgi_say(w, "%s: all %s", text, tgi_say_number(w, least))
                       : tgi_say(w, "%s: mean %s, from %s to %s", text, tgi_say_number(w, sum / (double)finite),
                                 tgi_say_number(w, least), tgi_say_number(w, most));
  return finite == count ? text : tgi_say(w, "%s, but %" PRId64 " not finite", text, count - finite);
}

const char *tgi_say_label(words *w, const char *text) {
  char shown[MOST_LABEL_BYTES + 8];
  size_t length = 0;
  for (; *text; text++) {
    const unsigned char byte = *text;
    const bool inside_character = (byte & 0xC0) == 0x80 && length < MOST_LABEL_BYTES + 3;
    if (length >= MOST_LABEL_BYTES && !inside_character) break;
    length += byte < ' ' || byte == 0x7F ? snprintf(shown + length, 5, "\\x%02x", byte)
                                         : snprintf(shown + length, 2, "%c", byte);
  }
  return tgi_say(w, "%.*s%s", (int)length, shown, *text ? "..." : "");
}
