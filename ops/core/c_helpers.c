// The helpers that many operations' C shares. See c_writer.h.
#include <string.h>

#include "ops/core/c_module.h"

// A sum in 16 lanes, which a compiler may keep in vectors without reordering anything.
#define SUM_OF(at_lane, at_i)                                                \
  "$real total = 0, lost = 0, rest = 0;\n"                                   \
  "const int whole = n / 16 * 16;\n"                                         \
  "for (int first = 0, count; first < whole; first += count) {\n"            \
  "$real lanes[16] = {0};\n"                                                 \
  "count = whole - first < 512 ? whole - first : 512;\n"                     \
  "for (int i = first; i < first + count; i += 16) {\n"                      \
  "for (int k = 0; k < 16; k++) lanes[k] += " at_lane                        \
  ";\n"                                                                      \
  "}\n"                                                                      \
  "for (int k = 0; k < 8; k++) lanes[k] += lanes[k + 8];\n"                  \
  "for (int k = 0; k < 4; k++) lanes[k] += lanes[k + 4];\n"                  \
  "$add_to(&total, &lost, (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]));\n" \
  "}\n"                                                                      \
  "for (int i = whole; i < n; i++) rest += " at_i                            \
  ";\n"                                                                      \
  "return $settled(total, lost) + rest;\n"                                   \
  "}\n"

static const struct {
  const char *name, *text;
} HELPERS[] = {
    // ---- Choices and bits ----
    {"bits_of",
     "static inline $either(uint32_t, uint64_t) $bits_of($real x) {\n"
     "$either(uint32_t, uint64_t) bits;\n"
     "memcpy(&bits, &x, sizeof bits);\n"
     "return bits;\n"
     "}\n"},
    {"from_bits",
     "static inline $real $from_bits($either(uint32_t, uint64_t) bits) {\n"
     "$real x;\n"
     "memcpy(&x, &bits, sizeof x);\n"
     "return x;\n"
     "}\n"},
    {"choose",
     "// condition ? a : b, with no branch that would keep a loop from being vectorised.\n"
     "static inline $real $choose(int condition, $real a, $real b) {\n"
     "const $either(uint32_t, uint64_t) mask = condition ? $either(UINT32_MAX, UINT64_MAX) : 0;\n"
     "return $from_bits(($bits_of(a) & mask) | ($bits_of(b) & ~mask));\n"
     "}\n"},

    // ---- Conversions ----
    {"to_integer",
     "// Drops the fraction, and stops at the ends of the range. NaN gives 0.\n"
     "static inline int64_t $to_integer($real x) {\n"
     "const $real end = 9223372036854775808.0$f;\n"
     "return x != x ? 0 : x >= end ? INT64_MAX : x <= -end ? INT64_MIN : (int64_t)x;\n"
     "}\n"},
    {"from_bf16", "static inline float $from_bf16(uint16_t half) { return $from_bits((uint32_t)half << 16); }\n"},
    {"to_bf16",
     "static inline uint16_t $to_bf16(float x) {\n"
     "const uint32_t bits = $bits_of(x);\n"
     "return (uint16_t)(x != x ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);\n"
     "}\n"},
    {"from_f16",
     "static inline float $from_f16(uint16_t half) {\n"
     "const uint32_t size = half & 0x7FFFu, exponent = size >= 0x7C00 ? 224 : 112;\n"
     "const float normal = $from_bits((size << 13) + (exponent << 23)), subnormal = (float)(int32_t)size / 16777216;\n"
     "return $from_bits($bits_of($choose(size < 0x400, subnormal, normal)) | (uint32_t)(half & 0x8000) << 16);\n"
     "}\n"},
    {"to_f16",
     "static inline uint16_t $to_f16(float x) {\n"
     "const uint32_t sign = $bits_of(x) >> 16 & 0x8000, size = $bits_of(x) & 0x7FFFFFFF;\n"
     "if (size >= 0x47800000) return (uint16_t)(sign | (x != x ? 0x7E00 : 0x7C00));\n"
     "// Adding 1/2 rounds to a multiple of the smallest subnormal number.\n"
     "if (size < 0x38800000) return (uint16_t)(sign | ($bits_of(fabsf(x) + 0.5f) - 0x3F000000));\n"
     "return (uint16_t)(sign | (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13);\n"
     "}\n"},
    {"rounded_to_odd",
     "// A float that rounds to 16 bits as x itself does.\n"
     "static inline float $rounded_to_odd(double x) {\n"
     "const float nearest = (float)x;\n"
     "if ((double)nearest == x || x != x) return nearest;\n"
     "return $from_bits(($bits_of(nearest) - (fabs((double)nearest) > fabs(x))) | 1);\n"
     "}\n"},

    // ---- Rows ----
    {"add_to",
     "// Adds a term to a sum, and what rounding took from that to `lost`.\n"
     "static inline void $add_to($real *sum, $real *lost, $real term) {\n"
     "const $real next = *sum + term, kept = next - *sum;\n"
     "*lost += (*sum - (next - kept)) + (term - kept);\n"
     "*sum = next;\n"
     "}\n"},
    {"settled", "static inline $real $settled($real sum, $real lost) { return sum + (lost == lost ? lost : 0); }\n"},
    {"sum", "static inline $real $sum(const $real *x, int n) {\n" SUM_OF("x[i + k]", "x[i]")},
    {"dot", "static inline $real $dot(const $real *a, const $real *b, int n) {\n" SUM_OF("a[i + k] * b[i + k]",
                                                                                         "a[i] * b[i]")},
    {"sum_of_gaps",
     "// The sum of x scale - centre.\n"
     "static inline $real $sum_of_gaps(const $real *x, int n, $real scale, $real centre) {\n" SUM_OF(
         "x[i + k] * scale - centre", "x[i] * scale - centre")},
    {"sum_of_squares",
     "// The sum of (x scale - centre)^2.\n"
     "static inline $real $sum_of_squares(const $real *x, int n, $real scale, $real centre) {\n" SUM_OF(
         "$square(x[i + k] * scale - centre)", "$square(x[i] * scale - centre)")},
    {"largest",
     "// NaN if any element is.\n"
     "static inline $real $largest(const $real *x, int n) {\n"
     "$real lanes[16], most = -($real)INFINITY;\n"
     "const int whole = n / 16 * 16;\n"
     "for (int k = 0; k < 16; k++) lanes[k] = most;\n"
     "for (int i = 0; i < whole; i += 16) {\n"
     "for (int k = 0; k < 16; k++) lanes[k] = $choose((x[i + k] > lanes[k]) | (x[i + k] != x[i + k]), x[i + k], "
     "lanes[k]);\n"
     "}\n"
     "for (int k = 0; whole && k < 16; k++) most = lanes[k] > most || lanes[k] != lanes[k] ? lanes[k] : most;\n"
     "for (int i = whole; i < n; i++) most = x[i] > most || x[i] != x[i] ? x[i] : most;\n"
     "return most;\n"
     "}\n"},
    {"largest_size",
     "// The largest |x|, or NaN if any is. Sizes are in the order of their bits.\n"
     "static inline $real $largest_size(const $real *x, int n) {\n"
     "$either(uint32_t, uint64_t) most = 0;\n"
     "for (int i = 0; i < n; i++) {\n"
     "const $either(uint32_t, uint64_t) size = $bits_of(x[i]) & $either(INT32_MAX, INT64_MAX);\n"
     "most = size > most ? size : most;\n"
     "}\n"
     "return $from_bits(most);\n"
     "}\n"},
    {"safe_scale",
     "// A power of two that brings numbers of this size to where their squares can be summed.\n"
     "static inline $real $safe_scale($real size) {\n"
     "const $real limit = $either(1e12f, 1e120), scale = $either(0x1p84f, 0x1p640);\n"
     "return $choose(size > limit, 1 / scale, $choose(size < 1 / limit, scale, 1));\n"
     "}\n"},

    // ---- Random numbers ----
    {"random_words",
     "// One block of a stream, which is a seed and a counter, by Philox 4x32-10.\n"
     "static inline void $random_words(const int64_t *stream, uint64_t block, uint32_t words[4]) {\n"
     "const uint64_t seed = (uint64_t)stream[0], counter = (uint64_t)stream[1];\n"
     "uint32_t a = (uint32_t)block, b = (uint32_t)(block >> 32), c = (uint32_t)counter, d = (uint32_t)(counter >> "
     "32);\n"
     "for (uint32_t pass = 0; pass < 10; pass++) {\n"
     "const uint64_t first = (uint64_t)0xD2511F53u * a, second = (uint64_t)0xCD9E8D57u * c;\n"
     "a = (uint32_t)(second >> 32) ^ b ^ ((uint32_t)seed + pass * 0x9E3779B9u);\n"
     "c = (uint32_t)(first >> 32) ^ d ^ ((uint32_t)(seed >> 32) + pass * 0xBB67AE85u);\n"
     "b = (uint32_t)second;\n"
     "d = (uint32_t)first;\n"
     "}\n"
     "words[0] = a, words[1] = b, words[2] = c, words[3] = d;\n"
     "}\n"},
    {"random_bits",
     "static inline uint64_t $random_bits(const int64_t *stream, uint64_t i) {\n"
     "uint32_t words[4];\n"
     "$random_words(stream, i, words);\n"
     "return (uint64_t)words[0] << 32 | words[1];\n"
     "}\n"},
    {"fraction_of",
     "// The first 53 of these bits, as a number from 0 to 1.\n"
     "static inline $real $fraction_of(uint64_t bits) {\n"
     "return (($real)(uint32_t)(bits >> 32) + ($real)((uint32_t)bits >> 11) / 2097152) / 4294967296.0$f;\n"
     "}\n"},
    {"random_below",
     "// Uniform in [0, end), where 0 stands for 2^64: the high half of bits * end.\n"
     "static inline uint64_t $random_below(const int64_t *stream, uint64_t i, uint64_t end) {\n"
     "const uint64_t bits = $random_bits(stream, i), low = bits & UINT32_MAX, high = bits >> 32;\n"
     "const uint64_t middle = high * (end & UINT32_MAX) + (low * (end & UINT32_MAX) >> 32);\n"
     "return end ? high * (end >> 32) + (middle >> 32) + ((low * (end >> 32) + (middle & UINT32_MAX)) >> 32) : bits;\n"
     "}\n"},

    // ---- Parts of elementwise rules ----
    {"exp_parts",
     "// e^x = 2^n (1 + the result), for |x| up to 104.\n"
     "static inline float $exp_parts(float x, int32_t *n) {\n"
     "*n = (int32_t)(x * 1.44269504f + 256.5f) - 256;\n"
     "const float r = x - (float)*n * 0.693145752f - (float)*n * 1.42860677e-6f;\n"
     "return r + r * r * (0.5f + r * (0.166665763f + r * (0.0416665524f + r * (0.00836323295f + r * "
     "0.00139262504f))));\n"
     "}\n"},
    {"power_of_two",
     "static inline float $power_of_two(int32_t n) { return $from_bits((uint32_t)(n + 127) << 23); }\n"},
    {"hurwitz_zeta",
     "// The sum of (x + k)^-s over k >= 0, by the Euler-Maclaurin formula. For s = 1 it is -digamma(x).\n"
     "static $real $hurwitz_zeta($real s, $real x) {\n"
     "static const $real BERNOULLI[] = {1 / 12.0$f, -1 / 720.0$f, 1 / 30240.0$f, -1 / 1209600.0$f,\n"
     "1 / 47900160.0$f, -691 / 1307674368000.0$f, 1 / 74724249600.0$f, -3617 / 10670622842880000.0$f};\n"
     "$real sum = 0;\n"
     "for (; x < $either(5, 14) + s; x++) sum += pow$f(x, -s);\n"
     "$real term = s * pow$f(x, -s - 1);\n"
     "for (int k = 0; k < 8; k++) {\n"
     "sum += BERNOULLI[k] * term;\n"
     "term *= (s + ($real)(2 * k + 1)) * (s + ($real)(2 * k + 2)) / (x * x);\n"
     "}\n"
     "return sum + pow$f(x, -s) / 2 + (s == 1 ? -log$f(x) : pow$f(x, 1 - s) / (s - 1));\n"
     "}\n"},
};

const char *tgi_common_c_helper(const char *name) {
  for (size_t i = 0; i < sizeof HELPERS / sizeof *HELPERS; i++) {
    if (strcmp(HELPERS[i].name, name) == 0) return HELPERS[i].text;
  }
  return NULL;
}
