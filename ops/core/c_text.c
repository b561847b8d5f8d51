#include "ops/core/c_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Room for that many more bytes and a null.
static bool make_room(c_text *text, size_t more) {
  if (failed(text->tape)) return false;
  if (text->length + more < text->capacity) return true;
  const size_t capacity = (text->length + more) * 3 / 2 + 256;
  char *bigger = tgi_pool_take(text->tape, (int64_t)capacity, 1);
  if (!bigger) return false;
  memcpy(bigger, text_of(text), text->length + 1);
  close_text(text);
  text->start = bigger;
  text->capacity = capacity;
  return true;
}

void tgi_put_bytes(c_text *to, const char *bytes, size_t count) {
  if (!make_room(to, count)) return;
  memcpy(to->start + to->length, bytes, count);
  to->start[to->length += count] = 0;
}

void tgi_put_list(c_text *to, const char *format, va_list arguments) {
  char few[256];
  va_list again;
  va_copy(again, arguments);
  const size_t length = (size_t)vsnprintf(few, sizeof few, format, arguments);
  if (length < sizeof few) {
    tgi_put_bytes(to, few, length);
  } else if (make_room(to, length)) {
    to->length += (size_t)vsnprintf(to->start + to->length, length + 1, format, again);
  }
  va_end(again);
}

void tgi_put(c_text *to, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tgi_put_list(to, format, arguments);
  va_end(arguments);
}

// Lists that pass this column go on in another line.
enum { WIDTH = 100 };

void tgi_put_item(c_text *to, size_t *line_start, bool is_first, const char *item) {
  const bool wraps = !is_first && to->length - *line_start + strlen(item) > WIDTH;
  if (wraps) *line_start = to->length;
  tgi_put(to, "%s%s", is_first ? "" : wraps ? ",\n    " : ", ", item);
}

void tgi_put_indented(c_text *to, const char *code, int depth) {
  bool continues = false;
  while (*code) {
    code += strspn(code, " ");
    const int length = (int)strcspn(code, "\n");
    tgi_put(to, "%*s%.*s\n", length ? 2 * (depth - (*code == '}') + 2 * continues) : 0, "", length, code);
    for (const char *at = code; at < code + length && strncmp(at, "//", 2) != 0; at++) {
      depth += (*at == '{') - (*at == '}');
      if (*at != ' ') continues = !strchr(";{}:", *at);
    }
    code += length + (code[length] != 0);
  }
}

void tgi_put_quoted(c_text *to, const char *text, size_t most) {
  tgi_put(to, "\"");
  for (; *text && most; text++, most--) {
    const unsigned char c = (unsigned char)*text;
    tgi_put(to, c < ' ' || c > '~' || strchr("\"\\?*$", c) ? "\\%03o" : "%c", c);
  }
  tgi_put(to, *text ? "...\"" : "\"");
}

// ---- Numbers ----

static void put_hexadecimal(c_text *to, double size) {
  int exponent;
  uint64_t fraction = (uint64_t)ldexp(frexp(size, &exponent), 53) & (((uint64_t)1 << 52) - 1);
  int digits = 13;
  for (; digits && fraction % 16 == 0; digits--) fraction /= 16;
  tgi_put(to, "0x1%s%.*" PRIx64 "p%d", digits ? "." : "", digits, fraction, exponent - 1);
}

static void put_decimal(c_text *to, double size, bool is_f32) {
  char text[48];
  for (int digits = size >= 1 && size < 1e9 ? 1 + (int)log10(size) : 1; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, size);
    if ((is_f32 ? strtof(text, NULL) : strtod(text, NULL)) == size) break;
  }
  const size_t whole = strspn(text, "0123456789"), point = strcspn(text + whole, "0123456789e");
  const char *rest = text + whole + point;
  tgi_put(to, "%.*s%s%s", (int)whole, text, point ? "." : *rest ? "" : ".0", rest);
}

static void put_float(c_text *to, double value, bool is_f32, bool in_hexadecimal) {
  if (signbit(value) && !isnan(value)) tgi_put_bytes(to, "-", 1);
  if (!isfinite(value)) {
    tgi_put(to, "%s%s", is_f32 ? "" : "(double)", isnan(value) ? "NAN" : "INFINITY");
    return;
  }
  if (in_hexadecimal && value != 0) {
    put_hexadecimal(to, fabs(value));
  } else {
    put_decimal(to, fabs(value), is_f32);
  }
  tgi_put_bytes(to, "f", is_f32);
}

void tgi_put_element(c_text *to, tg_dtype dtype, const void *element, bool in_hexadecimal) {
  if (is_half(dtype)) {
    tgi_put(to, "0x%04x", *(const uint16_t *)element);
  } else if (is_float(dtype)) {
    put_float(to, tgi_read(element, dtype, 0), dtype == TG_F32, in_hexadecimal);
  } else {
    int64_t value;
    tgi_convert(&value, TG_I64, element, dtype, 1);
    tgi_put(to, value == INT64_MIN ? "INT64_MIN" : "%" PRId64, value);
  }
}

const char *tgi_c_type(tg_dtype dtype) {
  static const char *const NAMES[] = {"uint8_t",  "uint8_t",  "int8_t", "int32_t", "int64_t",
                                      "uint16_t", "uint16_t", "float",  "double"};
  return NAMES[dtype];
}

// ---- Words ----

size_t tgi_word_length(const char *text) {
  size_t length = 0;
  while (is_word_letter(text[length])) length++;
  return length;
}

// A member, a $word and what $type asks about are no use of it.
static bool is_use(const char *code, const char *at) {
  const size_t before = (size_t)(at - code);
  return !(before && strchr("$.", at[-1])) && !(before >= 2 && strncmp(at - 2, "->", 2) == 0) &&
         !(before >= 6 && strncmp(at - 6, "$type(", 6) == 0);
}

const char *tgi_find_word(const char *code, const char *from, const char *word) {
  for (const char *at = from; *at;) {
    const size_t length = tgi_word_length(at);
    if (length == strlen(word) && strncmp(at, word, length) == 0 && is_use(code, at)) return at;
    at += strncmp(at, "//", 2) == 0 ? strcspn(at, "\n") : length + !length;
  }
  return NULL;
}
