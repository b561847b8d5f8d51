#include "ops/reduce/moments_c.h"

static const char MOMENTS[] =
    "// (x - mean) scale = (x scale - centre) - residual. The scale is 1, unless squares would leave their range.\n"
    "typedef struct {\n"
    "$real scale, centre, residual;\n"
    "$real variance, factor; // of x scale, and 1 / sqrt(that + eps scale^2)\n"
    "} $moments;\n";

static const char STANDARDISED[] =
    "static inline $real $standardised($real x, $moments m) {\n"
    "return (x * m.scale - m.centre - m.residual) * m.factor;\n"
    "}\n";

static const char MEASURE[] =
    "// Sets m's residual and variance, for `runs` of `length` elements that start `stride` apart.\n"
    "static void $measure(const $real *x, int runs, ptrdiff_t stride, int length, int centred, $moments *m) {\n"
    "const $real count = ($real)runs * ($real)length;\n"
    "$real sum = 0, squares = 0, lost[2] = {0, 0};\n"
    "for (int run = 0; run < runs; run++) {\n"
    "if (centred) $add_to(&sum, &lost[0], $sum_of_gaps(x + run * stride, length, m->scale, m->centre));\n"
    "$add_to(&squares, &lost[1], $sum_of_squares(x + run * stride, length, m->scale, m->centre));\n"
    "}\n"
    "m->residual = $settled(sum, lost[0]) / count;\n"
    "m->variance = $settled(squares, lost[1]) / count - m->residual * m->residual;\n"
    "}\n";

static const char MOMENTS_OF[] =
    "// One pass is enough, unless the mean is far from 0 or the squares are out of range.\n"
    "static $moments $moments_of(const $real *x, int runs, ptrdiff_t stride, int length, int centred, $real eps) {\n"
    "$moments m = {1, 0, 0, 0, 0};\n"
    "$measure(x, runs, stride, length, centred, &m);\n"
    "if (!(m.variance + eps < INFINITY && m.variance + eps > $either(1e-24f, 1e-240))) {\n"
    "$real size = sqrt$f(eps);\n"
    "for (int run = 0; run < runs; run++) size = fmax$f(size, $largest_size(x + run * stride, length));\n"
    "m.scale = $safe_scale(size);\n"
    "$measure(x, runs, stride, length, centred, &m);\n"
    "}\n"
    "for (int pass = 0; pass < 3 && m.residual * m.residual > m.variance; pass++) {\n"
    "m.centre += m.residual;\n"
    "$measure(x, runs, stride, length, centred, &m);\n"
    "}\n"
    "if (m.variance < 0) m.variance = 0;\n"
    "if (m.variance == 0 && m.residual == 0) m.centre /= m.scale, m.scale = 1; // only eps is left\n"
    "m.factor = 1 / sqrt$f(m.variance + eps * m.scale * m.scale);\n"
    "return m;\n"
    "}\n";

void tgi_c_define_moments(c_writer *w) {
  tgi_c_define(w, "moments", MOMENTS);
  tgi_c_define(w, "standardised", STANDARDISED);
  tgi_c_define(w, "measure", MEASURE);
  tgi_c_define(w, "moments_of", MOMENTS_OF);
}
