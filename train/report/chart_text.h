// Text in a chart. Places and sizes are in tenths of a pixel.
#pragma once

#include <stdio.h>

// A null text draws nothing.
void tgi_draw_text(FILE *out, int x, int y, const char *attributes, const char *text);

typedef struct {
  int x, width, font_size;
  const char *anchor;  // "start" or "middle"
} text_column;

// Breaks the text into lines that fit, the first at y, and returns their height. A null `out` only measures.
int tgi_draw_paragraph(FILE *out, const text_column *column, int y, const char *text);
