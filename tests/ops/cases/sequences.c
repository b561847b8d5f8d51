// Attention and recurrent layers.
#include "engine/random.h"
#include "tests/ops/cases/case.h"

// ---- Attention, of [batch, length, dim] ----

enum { MOST_KEYS = 40 };

// An element of a tensor that broadcasts to three axes.
static long double broadcast_at(const plain *in, int64_t a, int64_t b, int64_t c) {
  int64_t at[] = {a, b, c}, *own = at + 3 - in->shape.count;
  for (int axis = 0; axis < in->shape.count; axis++) own[axis] %= in->shape.at[axis];
  return element_of(in, own);
}

typedef enum { NO_MASK, BOOL_MASK, FLOAT_MASK } mask_kind;

// A query sees the keys up to `ahead` places after its own.
static long double attended(const plain *in, const int64_t *at, int64_t ahead, mask_kind kind, long double scale) {
  const int64_t keys = in[1].shape.at[in[1].shape.count - 2], dim = in[1].shape.at[in[1].shape.count - 1];
  long double total = 0, sum = 0;
  for (int64_t j = 0; j < keys && j <= at[1] + ahead; j++) {
    const long double mask = kind == NO_MASK ? 0 : broadcast_at(&in[3], at[0], at[1], j);
    long double score = 0;
    for (int64_t d = 0; d < dim; d++)
      score += broadcast_at(&in[0], at[0], at[1], d) * broadcast_at(&in[1], at[0], j, d);
    score *= scale ? scale : 1 / sqrtl((long double)dim);
    const long double weight = kind == BOOL_MASK ? mask * expl(score) : expl(score + mask);
    total += weight;
    sum += weight * broadcast_at(&in[2], at[0], j, at[2]);
  }
  return total ? sum / total : 0;
}

#define ATTENTION(name, causal, kind, scale)                                                                   \
  static tg_tensor name(const tg_tensor *in) {                                                                 \
    return tg_attention(in[0], in[1], in[2], (tg_attention_options){causal, (kind) ? in[3] : TG_NONE, scale}); \
  }                                                                                                            \
  static long double name##_at(const plain *in, const int64_t *at) {                                           \
    return attended(in, at, (causal) ? 0 : MOST_KEYS, kind, scale);                                            \
  }
ATTENTION(full, false, NO_MASK, 0)
ATTENTION(causal, true, NO_MASK, 0)
ATTENTION(chosen, true, BOOL_MASK, 0)
ATTENTION(biased, false, FLOAT_MASK, 0.3)

static tg_tensor dropped(const tg_tensor *in) {
  return tg_attention(in[0], in[1], in[2], (tg_attention_options){.causal = true, .dropout = 0.25});
}

// Each weight takes one byte from the first stream of seed 1.
static long double dropped_at(const plain *in, const int64_t *at) {
  const int64_t keys = in[1].shape.at[1], first = (at[0] * in[0].shape.at[1] + at[1]) * keys;
  double values[MOST_KEYS];
  uint32_t words[MOST_KEYS];
  tgi_random_words((random_stream){.seed = 1}, (uint64_t)first / 16, MOST_KEYS / 4, words);
  const uint8_t *bytes = (const uint8_t *)words + first % 16;
  for (int64_t j = 0; j < keys; j++) values[j] = bytes[j] < 256 / 4 ? 0 : (double)AT(in[2], at[0], j, at[2]);
  const plain kept[] = {in[0], in[1], {TG_DIMS(keys, 1), keys, values}};
  return attended(kept, at, 0, NO_MASK, 0) / 0.75L;
}

// With fewer heads in k and v than in q.
#define SHARED(name, offset)                                                                                    \
  static tg_tensor name(const tg_tensor *in) {                                                                  \
    return tg_attention(in[0], in[1], in[2], (tg_attention_options){.causal = true, .query_offset = (offset)}); \
  }                                                                                                             \
  static long double name##_at(const plain *in, const int64_t *at) { return shared_at(in, at, offset); }

static plain head_of(const plain *x, int64_t head) {
  const int64_t size = x->numel / x->shape.at[0];
  return (plain){TG_DIMS(x->shape.at[1], x->shape.at[2]), size, x->values + head * size};
}

static long double shared_at(const plain *in, const int64_t *at, int64_t offset) {
  const int64_t heads = in[0].shape.at[0];
  const plain own[] = {in[0], head_of(&in[1], at[0] * in[1].shape.at[0] / heads),
                       head_of(&in[2], at[0] * in[2].shape.at[0] / heads)};
  return attended(own, at, offset, NO_MASK, 0);
}
SHARED(after_five, 5)
SHARED(before_two, -2)
#define SHARED_IN_TORCH(offset)                                                                          \
  "F.scaled_dot_product_attention(x[0], *(y.repeat_interleave(len(x[0]) // len(y), 0) for y in x[1:]), " \
  "torch.ones(x[0].shape[1], x[1].shape[1]).tril(" #offset ") > 0)"

static tg_tensor rope(tg_tensor x) { return tg_rope(x, 3, 100); }
static long double rope_at(const plain *in, const int64_t *at) {
  const int64_t half = in->shape.at[2] / 2, i = at[2] % half;
  const long double angle = (3 + at[1]) * powl(100, -(long double)i / half);
  const long double a = AT(in[0], at[0], at[1], i), b = AT(in[0], at[0], at[1], half + i);
  return at[2] < half ? a * cosl(angle) - b * sinl(angle) : a * sinl(angle) + b * cosl(angle);
}

static const op_case attention_cases[] = {
    {"rope",
     {{"a A 2b"}},
     rope,
     .element = rope_at,
     "a A 2b",
     "(lambda a, b, u: torch.cat([a * u.cos() - b * u.sin(), a * u.sin() + b * u.cos()], -1))(*x[0].double().chunk(2, "
     "-1), "
     "torch.outer(torch.arange(x[0].shape[1]).double() + 3, 100 ** (-torch.arange(0, x[0].shape[2], 2).double() / "
     "x[0].shape[2])))"
     ".to(torch.result_type(x[0], 1.0))"},
    {"attention",
     {{"3a A b"}, {"a B b"}, {"a B c"}},
     .call = after_five,
     .element = after_five_at,
     "3a A c",
     SHARED_IN_TORCH(5)},
    {"attention",
     {{"6 d b"}, {"2 B b"}, {"3 B c"}},
     .call = after_five,
     .element = after_five_at,
     "6 d c",
     SHARED_IN_TORCH(5)},
    {"attention",
     {{"4 A b"}, {"1 d b"}, {"2 d c"}},
     .call = before_two,
     .element = before_two_at,
     "4 A c",
     SHARED_IN_TORCH(-2)},
    {"attention",
     {{"a b A"}, {"a c A"}, {"a c B"}},
     .call = full,
     .element = full_at,
     "a b B",
     "F.scaled_dot_product_attention(*x)"},
    {"attention",
     {{"a A b"}, {"a B b"}, {"a B c"}},
     .call = causal,
     .element = causal_at,
     "a A c",
     "F.scaled_dot_product_attention(*x, is_causal=True)"},
    {"attention",
     {{"a A b"}, {"1 c b"}, {"c d"}, {"a 1 c", .kind = BOOLS}},
     .call = chosen,
     .element = chosen_at,
     "a A d",
     "F.scaled_dot_product_attention(*x[:3], x[3].expand(-1, x[0].shape[1], -1).tril())"},
    {"attention",
     {{"a A b"}, {"a B b"}, {"a B c"}, {"A B"}},
     .call = biased,
     .element = biased_at,
     "a A c",
     "F.scaled_dot_product_attention(*x, scale=0.3)"},
    {"attention",
     {{"a d b"}, {"a e b"}, {"a e c"}, {"a d 1"}},
     .call = biased,
     .element = biased_at,
     "a d c",
     "F.scaled_dot_product_attention(*x, scale=0.3)"},
    {"attention", {{"a A b"}, {"a B b"}, {"a B c"}}, .call = dropped, .element = dropped_at, "a A c"},
};
CASES(attention_cases)

// ---- Recurrent layers. The result is followed by the last states, along the time axis. ----

enum { MOST_HIDDEN = 16 };

static long double sigmoid(long double x) { return 1 / (1 + expl(-x)); }
static long double or_zero(const plain *in, int64_t index) { return in->values ? in->values[index] : 0; }

static long double affine(const plain *weight, const plain *bias, int64_t row, const long double *x) {
  long double sum = or_zero(bias, row);
  for (int64_t i = 0; i < weight->shape.at[1]; i++) sum += weight->values[row * weight->shape.at[1] + i] * x[i];
  return sum;
}

// The inputs are x, weight_ih, weight_hh, a bias, h, and then an LSTM's c or a GRU's second bias.
// This gives h after some steps from `first_step` on, or c if at[0] is past the last h.
static long double after_steps(const plain *in, const int64_t *at, int64_t first_step, int64_t steps, int direction) {
  const int64_t time = in[0].shape.at[0], hidden = in[2].shape.at[1], gates = in[2].shape.at[0] / hidden;
  long double x[MOST_HIDDEN] = {0}, h[MOST_HIDDEN] = {0}, c[MOST_HIDDEN] = {0};
  long double a[4 * MOST_HIDDEN] = {0}, b[4 * MOST_HIDDEN] = {0};
  for (int64_t j = 0; j < hidden; j++) {
    h[j] = or_zero(&in[4], at[1] * hidden + j);
    c[j] = gates == 4 ? or_zero(&in[5], at[1] * hidden + j) : 0;
  }
  for (int64_t t = first_step; steps-- > 0; t += direction) {
    for (int64_t i = 0; i < in[0].shape.at[2]; i++) x[i] = AT(in[0], t, at[1], i);
    for (int64_t row = 0; row < gates * hidden; row++) {
      a[row] = affine(&in[1], &in[3], row, x);
      b[row] = affine(&in[2], gates == 3 ? &in[5] : &(plain){0}, row, h);
    }
    for (int64_t j = 0, k = 2 * hidden; j < hidden; j++, k++) {
      const long double first = sigmoid(a[j] + b[j]), second = sigmoid(a[hidden + j] + b[hidden + j]);
      if (gates == 4) c[j] = second * c[j] + first * tanhl(a[k] + b[k]);
      h[j] = gates == 4 ? sigmoid(a[hidden + k] + b[hidden + k]) * tanhl(c[j])
                        : (1 - second) * tanhl(a[k] + first * b[k]) + second * h[j];
    }
  }
  return at[0] > time ? c[at[2]] : h[at[2]];
}

static long double recurrent_at(const plain *in, const int64_t *at) {
  return after_steps(in, at, 0, smaller(at[0] + 1, in[0].shape.at[0]), 1);
}

// Input 6 is each sequence's length, less 1.
static long double padded_at(const plain *in, const int64_t *at, bool reverse) {
  const int64_t time = in[0].shape.at[0], length = (int64_t)AT(in[6], at[1]) + 1;
  if (at[0] >= length && at[0] < time) return 0;
  const int64_t steps = at[0] >= time ? length : reverse ? length - at[0] : at[0] + 1;
  return after_steps(in, at, reverse ? length - 1 : 0, steps, reverse ? -1 : 1);
}
static long double ahead_at(const plain *in, const int64_t *at) { return padded_at(in, at, false); }
static long double back_at(const plain *in, const int64_t *at) { return padded_at(in, at, true); }

static tg_tensor padded(const tg_tensor *in, bool is_lstm, bool reverse) {
  const tg_recurrent_options options = {tg_add(in[6], tg_full(in[6].tape, TG_I64, TG_NO_DIMS, 1)), reverse};
  tg_tensor all[] = {TG_NONE, in[4], in[5]};
  all[0] = is_lstm ? tg_lstm_with(in[0], &all[1], &all[2], in[1], in[2], in[3], options)
                   : tg_gru_with(in[0], &all[1], in[1], in[2], in[3], in[5], options);
  return tg_concat(all, 2 + is_lstm, 0);
}
static tg_tensor lstm_ahead(const tg_tensor *in) { return padded(in, true, false); }
static tg_tensor lstm_back(const tg_tensor *in) { return padded(in, true, true); }
static tg_tensor gru_ahead(const tg_tensor *in) { return padded(in, false, false); }
static tg_tensor gru_back(const tg_tensor *in) { return padded(in, false, true); }

static tg_tensor lstm(const tg_tensor *in) {
  tg_tensor h = in[4], c = in[5];
  const tg_tensor y = tg_lstm(in[0], &h, &c, in[1], in[2], in[3]);
  return tg_concat((tg_tensor[]){y, h, c}, 3, 0);
}

static tg_tensor gru(const tg_tensor *in) {
  tg_tensor h = in[4];
  const tg_tensor y = tg_gru(in[0], &h, in[1], in[2], in[3], in[5]);
  return tg_concat((tg_tensor[]){y, h}, 2, 0);
}

static tg_tensor bare_lstm(const tg_tensor *in) { return tg_lstm(in[0], NULL, NULL, in[1], in[2], TG_NONE); }
static tg_tensor bare_gru(const tg_tensor *in) { return tg_gru(in[0], NULL, in[1], in[2], TG_NONE, TG_NONE); }

#define ZERO_STATE "x[0].new_zeros(1, x[0].shape[1], x[2].shape[1])"
#define ONE_LAYER "1, 0.0, True, False, False)"
#define PADDED_LSTM                                                                                         \
  {                                                                                                         \
    {"a+1 b c"}, {"4d c"}, {"4d d"}, {"4d"}, {"1 b d"}, {"1 b d"}, { "b", .kind = INDICES, .below = "a+1" } \
  }
#define PADDED_GRU                                                                                       \
  {                                                                                                      \
    {"a+1 b c"}, {"3d c"}, {"3d d"}, {"3d"}, {"1 b d"}, {"3d"}, { "b", .kind = INDICES, .below = "a+1" } \
  }
#define PACKED_LSTM(half) "packed(torch.lstm, x[0], x[6] + 1, x[4:6], [*x[1:4], 0 * x[3]], " #half ")"
#define PACKED_GRU(half) "packed(torch.gru, x[0], x[6] + 1, x[4:5], [*x[1:4], x[5]], " #half ")"
static const op_case recurrent_cases[] = {
    {"lstm_with", PADDED_LSTM, .call = lstm_ahead, .element = ahead_at, "a+3 b d", PACKED_LSTM(0)},
    {"lstm_with", PADDED_LSTM, .call = lstm_back, .element = back_at, "a+3 b d", PACKED_LSTM(1)},
    {"gru_with", PADDED_GRU, .call = gru_ahead, .element = ahead_at, "a+2 b d", PACKED_GRU(0)},
    {"gru_with", PADDED_GRU, .call = gru_back, .element = back_at, "a+2 b d", PACKED_GRU(1)},
    {"lstm",
     {{"a b c"}, {"12d c"}, {"12d 3d", -0.5, 0.5}, {"12d"}, {"1 b 3d"}, {"1 b 3d"}},
     .call = lstm,
     .element = recurrent_at,
     "a+2 b 3d",
     "torch.cat(torch.lstm(x[0], x[4:], [*x[1:4], 0 * x[3]], True, " ONE_LAYER ")"},
    {"lstm",
     {{"a b c"}, {"4d c"}, {"4d d"}},
     .call = bare_lstm,
     .element = recurrent_at,
     "a b d",
     "torch.lstm(x[0], [" ZERO_STATE "] * 2, x[1:], False, " ONE_LAYER "[0]"},
    {"gru",
     {{"a b c"}, {"9d c"}, {"9d 3d", -0.5, 0.5}, {"9d"}, {"1 b 3d"}, {"9d"}},
     .call = gru,
     .element = recurrent_at,
     "a+1 b 3d",
     "torch.cat(torch.gru(x[0], x[4], [*x[1:4], x[5]], True, " ONE_LAYER ")"},
    {"gru",
     {{"a b c"}, {"3d c"}, {"3d d"}},
     .call = bare_gru,
     .element = recurrent_at,
     "a b d",
     "torch.gru(x[0], " ZERO_STATE ", x[1:], False, " ONE_LAYER "[0]"},
};
CASES(recurrent_cases)
