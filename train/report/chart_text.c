#include "train/report/chart_text.h"

#include <stdbool.h>
#include <string.h>

#include "engine/support/markup.h"

enum { MOST_LINE_BYTES = 1023 };

void tgi_draw_text(FILE *out, int x, int y, const char *attributes, const char *text) {
  if (!text) return;
  fprintf(out, "<text x=\"%d\" y=\"%d\" %s>", x, y, attributes);
  tgi_put_markup_text(out, text);
  fputs("</text>\n", out);
}

static bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

// In hundredths of the font's size. SVG cannot wrap, so these are on the wide side of common sans-serif fonts.
static int width_of(char byte) {
  if (continues_character(byte)) return 0;
  if (byte & 0x80 || strchr("MWmw@%", byte)) return 100;
  if (strchr(" fijlrt.,:;!'()[]|/-", byte)) return 42;
  return (byte >= 'A' && byte <= 'Z') || strchr("+=<>^&#~", byte) ? 84 : 64;
}

// The bytes that fit on one line: up to a space, if there is one.
static size_t line_length(const text_column *column, const char *text) {
  size_t length = 0, at_space = 0;
  for (int used = 0; text[length] && text[length] != '\n'; length++) {
    if (text[length] == ' ') at_space = length;
    used += width_of(text[length]);
    if (used * column->font_size > 100 * column->width || length == MOST_LINE_BYTES)
      return at_space ? at_space : length;
  }
  return length;
}

int tgi_draw_paragraph(FILE *out, const text_column *column, int y, const char *text) {
  char attributes[64], line[MOST_LINE_BYTES + 1];
  snprintf(attributes, sizeof attributes, "text-anchor=\"%s\" font-size=\"%d\"", column->anchor, column->font_size);
  int height = 0;
  for (; text && *text; height += column->font_size * 5 / 4) {
    const size_t length = line_length(column, text);
    snprintf(line, sizeof line, "%.*s", (int)length, text);
    if (out) tgi_draw_text(out, column->x, y + height, attributes, line);
    text += length + (text[length] == ' ' || text[length] == '\n');
  }
  return height;
}
