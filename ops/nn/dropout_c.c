// Dropout in exported C, with the same mask.
#include <inttypes.h>
#include <math.h>

#include "ops/core/c_writer.h"
#include "ops/nn/dropout.h"

static const char DROP[] =
    "// Drops x[0 .. count), which are elements `start` on of a tensor, and scales the rest. Each element has a "
    "random\n"
    "// byte, and is kept if that is above `edge`. At the edge, it is kept if 53 more bits reach `rest`.\n"
    "static void $drop($real *x, int count, uint64_t start, const int64_t *stream, unsigned edge, uint64_t rest,\n"
    "    $real scale) {\n"
    "uint32_t words[4] = {0};\n"
    "for (int i = 0; i < count; i++) {\n"
    "const uint64_t at = start + (uint64_t)i;\n"
    "if (i == 0 || at % 16 == 0) $random_words(stream, at / 16, words);\n"
    "const unsigned byte = words[at % 16 / 4] >> (at % 4 * 8) & 255;\n"
    "int is_kept = byte > edge;\n"
    "if (byte == edge) is_kept = $random_bits(stream, at | UINT64_C(1) << 63) >> 11 >= rest;\n"
    "x[i] = is_kept ? x[i] * scale : 0;\n"
    "}\n"
    "}\n";

void tgi_c_drop(c_writer *w, double p, const char *array, const char *count, const char *start) {
  const int edge = (int)fmin(256 * p, 255);
  tgi_c_define(w, "drop", DROP);
  tgi_c_number(w, "kept_scale", p < 1 ? 1 / (1 - p) : 0);
  tgi_c(w, "$drop(%s, %s, %s, stream, %d, UINT64_C(%" PRIu64 "), kept_scale);\n", array, count, start, edge,
        (uint64_t)ceil(ldexp(256 * p - edge, 53)));
}
