// Text that grows, and the pieces of C that need no context. Once the tape has failed, nothing is appended.
#pragma once

#include <stdarg.h>

#include "engine/operation.h"

typedef struct {
  tg_tape *tape;
  char *start;  // in the pool
  size_t length, capacity;
} c_text;

static inline void close_text(c_text *text) { tgi_pool_give(text->tape, text->start); }
#define SCOPED_TEXT(name, tape) AT_EXIT(close_text) c_text name = {tape}
static inline const char *text_of(const c_text *text) { return text->start ? text->start : ""; }

void tgi_put_bytes(c_text *to, const char *bytes, size_t count);
void tgi_put(c_text *to, const char *format, ...) __attribute__((format(printf, 2, 3)));
void tgi_put_list(c_text *to, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

// An item of a list with commas, in a new line if this one, which began at *line_start, is full.
void tgi_put_item(c_text *to, size_t *line_start, bool is_first, const char *item);
// Lines of code, indented by their braces from `depth` on.
void tgi_put_indented(c_text *to, const char *code, int depth);
// A string literal of any bytes, which is as safe inside a comment. Past `most` bytes it is cut short.
void tgi_put_quoted(c_text *to, const char *text, size_t most);
// One element, exactly, in any locale. A float is in hexadecimal, or else in the fewest decimals that give it.
void tgi_put_element(c_text *to, tg_dtype dtype, const void *element, bool in_hexadecimal);

const char *tgi_c_type(tg_dtype dtype);

static inline bool is_word_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}
size_t tgi_word_length(const char *text);
// The next place where code uses this identifier, outside comments. Null if there is none.
const char *tgi_find_word(const char *code, const char *from, const char *word);
