// Users' text inside HTML, XML or SVG.
#pragma once

#include <stdio.h>

// Writes text so that it stays text, in an element or a quoted attribute. What XML forbids, which is most control
// characters and bytes that are not UTF-8, becomes U+FFFD.
void tgi_put_markup_text(FILE *out, const char *text);
