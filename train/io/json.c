// Jansson 2.14 collects each token in a buffer, and if that cannot grow it drops characters without a word: a name
// changes, or a string loses its closing quote and is copied past its end. So it is given ["<padding>",<text>] instead.
// The padding is longer than any token can be, and the parse is called off if the buffer fails to grow for it.
#include "train/io/json.h"

#include <errno.h>
#include <string.h>

#include "engine/shape.h"

enum { OPENING, PADDING, SEPARATOR, TEXT, CLOSING, PIECES };

typedef struct {
  struct {
    const char *text;  // null for spaces
    size_t left;
  } pieces[PIECES];
  int next;
} json_feed;

static size_t feed(void *buffer, size_t room, void *context) {
  json_feed *from = context;
  if (from->next == PIECES || (from->next <= SEPARATOR && errno == ENOMEM)) return 0;
  const char **text = &from->pieces[from->next].text;
  size_t *left = &from->pieces[from->next].left;
  const size_t count = (size_t)smaller((int64_t)room, (int64_t)*left);
  if (*text) {
    memcpy(buffer, *text, count);
    *text += count;
  } else {
    memset(buffer, ' ', count);
  }
  *left -= count;
  if (!*left) from->next++;
  return count;
}

json_t *tgi_parse_json(const reader *in, char *text, size_t length) {
  for (size_t i = 0; i + 6 <= length; i += 1 + (text[i] == '\\')) {
    if (memcmp(text + i, "\\u0000", 6) == 0)
      memcpy(text + i, "\\uFFFD", 6);  // NOLINT(bugprone-not-null-terminated-result)
  }
  size_t padding = 16;  // the buffer doubles, so a power of two leaves room for the closing quote
  while (padding < length) padding *= 2;
  json_feed from = {{{"[\"", 2}, {NULL, padding}, {"\",", 2}, {text, length}, {"]", 1}}};
  json_error_t error;
  errno = 0;
  json_t *pair = json_load_callback(feed, &from, 0, &error);
  // When malloc fails, Jansson gives no message or a misleading one.
  if (!pair && (errno == ENOMEM || !*error.text))
    tgi_fail(in->tape, TG_ERROR_MEMORY, "out of memory for a JSON header");
  json_t *value = json_array_size(pair) == 2 ? json_incref(json_array_get(pair, 1)) : NULL;
  if (!value) tgi_refuse_file(in, "its header is not valid JSON: %s", pair ? "more follows it" : SHOWN(error.text));
  json_decref(pair);
  return value;
}
