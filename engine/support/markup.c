#include "engine/support/markup.h"

#include <stdint.h>
#include <string.h>

// The length of the UTF-8 character at `at`, or 0 if there is none that XML allows.
static int character_bytes(const unsigned char *at) {
  static const uint32_t LEAST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  if (*at < 0x80) return *at >= ' ' || *at == '\t' || *at == '\n';
  const int length = *at < 0xC0 || *at > 0xF4 ? 0 : 2 + (*at >= 0xE0) + (*at >= 0xF0);
  uint32_t code = *at & 0x7F >> length;
  for (int i = 1; i < length; i++) {
    if ((at[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3F);
  }
  return code < LEAST[length] || code > 0x10FFFF || code >> 11 == 0x1B || code >> 1 == 0x7FFF ? 0 : length;
}

void tgi_put_markup_text(FILE *out, const char *text) {
  while (*text) {
    const int length = character_bytes((const unsigned char *)text);
    if (!length) {
      fputs("&#xFFFD;", out);
    } else if (strchr("<>&\"'", *text)) {
      fprintf(out, "&#%d;", *text);
    } else {
      fwrite(text, 1, (size_t)length, out);
    }
    text += length ? length : 1;
  }
}
