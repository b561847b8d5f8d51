// Convolution, pooling and resizing.
#include "ops/nn/convolution.h"
#include "ops/nn/pooling.h"
#include "tests/ops/cases/case.h"

// Every option is spelled out, since the formulas know no defaults.
static const tg_conv_options PLAIN = {1, 1, 0, 0, 1, 1, 1}, PADDED = {1, 1, 1, 1, 1, 1, 1};
static const tg_conv_options GROUPED = {2, 3, 1, 2, 2, 1, 2}, DEPTHWISE = {2, 1, 1, 1, 1, 2, 19};
static const tg_conv_options UPSAMPLING = {2, 3, 1, 0, 1, 2, 2, 1, 2}, DILATED = {1, 1, 0, 0, 3, 2, 1, 2, 1};

// The place that a tap reads, and 0 outside the image.
static long double pixel(const plain *x, int64_t n, int64_t c, int64_t i, int64_t j, int64_t s, int64_t t,
                         tg_conv_options o) {
  const long double value =
      AT(*x, n, c, i * o.stride_h + s * o.dilation_h - o.padding_h, j * o.stride_w + t * o.dilation_w - o.padding_w);
  return isnan(value) ? 0 : value;
}

static long double convolved(const plain *in, const int64_t *at, tg_conv_options o) {
  const int64_t *w = in[1].shape.at, group = at[1] / (w[0] / o.groups);
  long double sum = in[2].values ? in[2].values[at[1]] : 0;
  for (int64_t i = 0; i < w[1] * w[2] * w[3]; i++) {
    const int64_t c = i / (w[2] * w[3]), s = i / w[3] % w[2], t = i % w[3];
    sum += AT(in[1], at[1], c, s, t) * pixel(&in[0], at[0], group * w[1] + c, at[2], at[3], s, t, o);
  }
  return sum;
}

static long double transposed(const plain *in, const int64_t *at, tg_conv_options o) {
  const int64_t *w = in[1].shape.at, inputs = w[0] / o.groups;
  long double sum = in[2].values ? in[2].values[at[1]] : 0;
  for (int64_t k = 0; k < inputs * w[2] * w[3]; k++) {
    const int64_t c = at[1] / w[1] * inputs + k / (w[2] * w[3]), s = k / w[3] % w[2], t = k % w[3];
    const int64_t i = at[2] + o.padding_h - s * o.dilation_h, j = at[3] + o.padding_w - t * o.dilation_w;
    const long double x = AT(in[0], at[0], c, i / o.stride_h, j / o.stride_w);
    if (i % o.stride_h == 0 && j % o.stride_w == 0 && !isnan(x)) sum += x * AT(in[1], c, at[1] % w[1], s, t);
  }
  return sum;
}

#define CONVOLUTION(name, function, formula, options)                                           \
  static tg_tensor name(const tg_tensor *in) { return function(in[0], in[1], in[2], options); } \
  static long double name##_at(const plain *in, const int64_t *at) { return formula(in, at, options); }
CONVOLUTION(padded, tg_conv2d, convolved, PADDED)
CONVOLUTION(grouped, tg_conv2d, convolved, GROUPED)
CONVOLUTION(depthwise, tg_conv2d, convolved, DEPTHWISE)
CONVOLUTION(upsampling, tg_conv_transpose2d, transposed, UPSAMPLING)
CONVOLUTION(dilated, tg_conv_transpose2d, transposed, DILATED)
CONVOLUTION(depthwise_up, tg_conv_transpose2d, transposed, DEPTHWISE)

static tg_tensor unbatched(tg_tensor x, tg_tensor weight) {
  return tg_conv2d(x, weight, TG_NONE, (tg_conv_options){0});
}
static long double unbatched_at(const plain *in, const int64_t *at) {
  const int64_t *x = in[0].shape.at;
  const plain batched[3] = {{TG_DIMS(1, x[0], x[1], x[2]), in[0].numel, in[0].values}, in[1]};
  return convolved(batched, (const int64_t[]){0, at[0], at[1], at[2]}, PLAIN);
}

static tg_tensor conv1d(const tg_tensor *in) { return tg_conv1d(in[0], in[1], in[2], (tg_conv1d_options){2, 3, 2, 2}); }
static long double conv1d_at(const plain *in, const int64_t *at) {
  plain flat[] = {in[0], in[1], in[2]};
  for (int i = 0; i < 2; i++) flat[i].shape = TG_DIMS(in[i].shape.at[0], in[i].shape.at[1], 1, in[i].shape.at[2]);
  return convolved(flat, (const int64_t[]){at[0], at[1], 0, at[2]}, (tg_conv_options){1, 2, 0, 3, 1, 2, 2});
}

static tg_tensor up1d(const tg_tensor *in) {
  return tg_conv_transpose1d(in[0], in[1], in[2], (tg_conv1d_options){3, 1, 2, 2, 2});
}
static long double up1d_at(const plain *in, const int64_t *at) {
  plain flat[] = {in[0], in[1], in[2]};
  for (int i = 0; i < 2; i++) flat[i].shape = TG_DIMS(in[i].shape.at[0], in[i].shape.at[1], 1, in[i].shape.at[2]);
  return transposed(flat, (const int64_t[]){at[0], at[1], 0, at[2]}, (tg_conv_options){1, 3, 0, 1, 1, 2, 2});
}

static tg_tensor weight_gradient(tg_tensor x, tg_tensor grad) {
  return tgi_conv_weight_gradient(x, grad, TG_DIMS(tg_shape(grad).at[1], tg_shape(x).at[1], 3, 3), PADDED);
}
static long double weight_gradient_at(const plain *in, const int64_t *at) {
  const int64_t *g = in[1].shape.at;
  long double sum = 0;
  for (int64_t k = 0; k < g[0] * g[2] * g[3]; k++) {
    const int64_t n = k / (g[2] * g[3]), i = k / g[3] % g[2], j = k % g[3];
    sum += AT(in[1], n, at[0], i, j) * pixel(&in[0], n, at[1], i, j, at[2], at[3], PADDED);
  }
  return sum;
}

static const op_case convolution_cases[] = {
    {"conv2d",
     {{"a b c d+2"}, {"A b 3 3"}, {"A"}},
     .call = padded,
     .element = padded_at,
     "a A c d+2",
     "F.conv2d(*x, padding=1)"},
    {"conv2d",
     {{"a 2b c+2 d+4"}, {"2e b 2 3"}, {"2e"}},
     .call = grouped,
     .element = grouped_at,
     .torch = "F.conv2d(*x, (2, 3), (1, 2), (2, 1), 2)"},
    {"conv2d",
     {{"a 19 c+2 d+2"}, {"19 1 3 2"}, {"19"}},
     .call = depthwise,
     .element = depthwise_at,
     .torch = "F.conv2d(*x, (2, 1), 1, (1, 2), 19)"},
    {"conv2d", {{"A b+c d+e"}, {"a A b d"}}, .binary = unbatched, .element = unbatched_at, "a c+1 e+1", "F.conv2d(*x)"},
    {"conv1d",
     {{"a 2b A"}, {"2c b d"}, {"2c"}},
     .call = conv1d,
     .element = conv1d_at,
     .torch = "F.conv1d(*x, 2, 3, 2, 2)"},
    {"conv_transpose2d",
     {{"a 2b c d"}, {"2b e 3 2"}, {"2e"}},
     .call = upsampling,
     .element = upsampling_at,
     "a 2e 2c 3d+2",
     "F.conv_transpose2d(*x, (2, 3), (1, 0), (1, 2), 2, (1, 2))"},
    {"conv_transpose2d",
     {{"1 b c d"}, {"b A 2 2"}, {"A"}},
     .call = dilated,
     .element = dilated_at,
     "1 A c+5 d+3",
     "F.conv_transpose2d(*x, output_padding=(2, 1), dilation=(3, 2))"},
    {"conv_transpose2d",
     {{"a 19 c d"}, {"19 1 3 2"}, {"19"}},
     .call = depthwise_up,
     .element = depthwise_up_at,
     .torch = "F.conv_transpose2d(*x, (2, 1), 1, 0, 19, (1, 2))"},
    {"conv_transpose1d",
     {{"a 2b A"}, {"2b c 4"}, {"2c"}},
     .call = up1d,
     .element = up1d_at,
     "a 2c 3A+4",
     "F.conv_transpose1d(*x, 3, 1, 2, 2, 2)"},
    {"conv_weight_gradient",
     {{"a b c d"}, {"a e c d"}},
     .binary = weight_gradient,
     .element = weight_gradient_at,
     "e b 3 3",
     "torch.nn.grad.conv2d_weight(x[0], (x[1].shape[1], x[0].shape[1], 3, 3), x[1], padding=1)"},
};
CASES(convolution_cases)

// ---- Pooling, of [planes, height, width] ----

static const tg_pool_options PAIRS = {2, 2, 2, 2}, OVERLAPPING = {3, 3, 2, 2, 1, 1, .ceil_mode = true};
static const tg_pool_options SLIDING = {2, 3, 1, 1, 0, 1}, SPARSE = {3, 2, 2, 3, 1, 1, true, .exclude_padding = true};
static const tg_pool_options SPREAD = {2, 3, 1, 2, 1, 1, true, .dilation_h = 2, .dilation_w = 3};

typedef struct {
  long double most, mean, winner;
} summary;

static summary summarise(const plain *x, const int64_t *at, tg_pool_options o) {
  long double most = -INFINITY, sum = 0, count = 0, winner = 0;
  for (int k = 0; k < o.kernel_h * o.kernel_w; k++) {
    const int64_t i = at[1] * o.stride_h + k / o.kernel_w * or_default(o.dilation_h, 1) - o.padding_h,
                  j = at[2] * o.stride_w + k % o.kernel_w * or_default(o.dilation_w, 1) - o.padding_w;
    const long double value = AT(*x, at[0], i, j);
    if (value > most) winner = i * x->shape.at[2] + j;
    most = fmaxl(most, value);
    sum += isnan(value) ? 0 : value;
    count += o.exclude_padding ? !isnan(value) : i < x->shape.at[1] + o.padding_h && j < x->shape.at[2] + o.padding_w;
  }
  return (summary){most, sum / count, winner};
}

#define POOL(name, function, field, options)                          \
  static tg_tensor name(tg_tensor x) { return function(x, options); } \
  static long double name##_at(const plain *in, const int64_t *at) { return summarise(in, at, options).field; }
POOL(max_pairs, tg_max_pool2d, most, PAIRS)
POOL(max_overlapping, tg_max_pool2d, most, OVERLAPPING)
POOL(max_sliding, tg_max_pool2d, most, SLIDING)
POOL(max_sparse, tg_max_pool2d, most, SPARSE)
POOL(max_spread, tg_max_pool2d, most, SPREAD)
static tg_tensor wide_winners(tg_tensor x, tg_pool_options o) { return tg_cast(tgi_max_pool_winners(x, o), TG_I64); }
POOL(winners, wide_winners, winner, OVERLAPPING)
POOL(avg_pairs, tg_avg_pool2d, mean, PAIRS)
POOL(avg_overlapping, tg_avg_pool2d, mean, OVERLAPPING)
POOL(avg_sparse, tg_avg_pool2d, mean, SPARSE)

static tg_tensor unpool(tg_tensor x) {
  const tg_dims shape = tg_shape(x);
  return tgi_avg_unpool2d(x, tg_zeros(x.tape, TG_F32, TG_DIMS(shape.at[0], 2 * shape.at[1], 2 * shape.at[2]), NULL),
                          PAIRS);
}
static long double unpool_at(const plain *in, const int64_t *at) { return AT(in[0], at[0], at[1] / 2, at[2] / 2) / 4; }

static long double adaptive_mean(const plain *x, const int64_t *at, int64_t height, int64_t width) {
  long double sum = 0, count = 0;
  const int64_t h = x->shape.at[1], w = x->shape.at[2];
  for (int64_t k = 0; k < h * w; k++) {
    const int64_t i = k / w, j = k % w;  // it counts if its square overlaps the window's
    if ((i + 1) * height <= at[1] * h || i * height >= (at[1] + 1) * h) continue;
    if ((j + 1) * width <= at[2] * w || j * width >= (at[2] + 1) * w) continue;
    sum += AT(*x, at[0], i, j);
    count++;
  }
  return sum / count;
}
static tg_tensor adaptive(tg_tensor x) { return tg_adaptive_avg_pool2d(x, 3, 5); }
static long double adaptive_at(const plain *in, const int64_t *at) { return adaptive_mean(in, at, 3, 5); }
static tg_tensor global(tg_tensor x) { return tg_adaptive_avg_pool2d(x, 1, 1); }
static long double global_at(const plain *in, const int64_t *at) { return adaptive_mean(in, at, 1, 1); }

static const op_case pooling_cases[] = {
    {"adaptive_avg_pool2d",
     {{"a b A"}},
     adaptive,
     .element = adaptive_at,
     "a 3 5",
     "F.adaptive_avg_pool2d(x[0], (3, 5))"},
    {"adaptive_avg_pool2d", {{"A a b"}}, global, .element = global_at, "A 1 1", "F.adaptive_avg_pool2d(x[0], 1)"},
    {"max_pool2d",
     {{"A a+1 2b+3"}},
     max_spread,
     .element = max_spread_at,
     "A a+1 b",
     "F.max_pool2d(x[0], (2, 3), (1, 2), 1, (2, 3), True)"},
    {"max_pool2d", {{"a 2b+1 A+1"}}, max_pairs, .element = max_pairs_at, .torch = "F.max_pool2d(x[0], 2)"},
    {"max_pool2d",
     {{"a 2b 2A", -3, -1}},
     max_overlapping,
     .element = max_overlapping_at,
     "a b+1 A+1",
     "F.max_pool2d(x[0], 3, 2, 1, ceil_mode=True)"},
    {"max_pool2d",
     {{"a b+1 A"}},
     max_sliding,
     .element = max_sliding_at,
     "a b A",
     "F.max_pool2d(x[0], (2, 3), 1, (0, 1))"},
    {"max_pool2d",
     {{"a b+1 A"}},
     max_sparse,
     .element = max_sparse_at,
     .torch = "F.max_pool2d(x[0], (3, 2), (2, 3), 1, ceil_mode=True)"},
    {"max_pool_winners",
     {{"a 2b 2A"}},
     winners,
     .element = winners_at,
     "a b+1 A+1",
     "F.max_pool2d(x[0], 3, 2, 1, ceil_mode=True, return_indices=True)[1]",
     .no_gradient = true},
    {"avg_pool2d", {{"a 2b+1 2A"}}, avg_pairs, .element = avg_pairs_at, "a b A", "F.avg_pool2d(x[0], 2)"},
    {"avg_pool2d",
     {{"a b+1 A"}},
     avg_overlapping,
     .element = avg_overlapping_at,
     .torch = "F.avg_pool2d(x[0], 3, 2, 1, True)"},
    {"avg_pool2d",
     {{"a b+2 A"}},
     avg_sparse,
     .element = avg_sparse_at,
     .torch = "F.avg_pool2d(x[0], (3, 2), (2, 3), 1, True, False)"},
    {"avg_unpool2d",
     {{"a b c"}},
     unpool,
     .element = unpool_at,
     "a 2b 2c",
     "x[0].repeat_interleave(2, 1).repeat_interleave(2, 2) / 4"},
};
CASES(pooling_cases)

// ---- Resizing, of [batch, channels, ...] ----

// How much element k of n counts at place i of m: a box for the nearest, and a tent for the linear modes.
static long double share(tg_interpolation mode, int64_t k, int64_t n, int64_t i, int64_t m) {
  if (mode == TG_NEAREST) return k * m <= i * n && i * n < (k + 1) * m;
  const long double place = mode == TG_LINEAR ? (i + 0.5L) * n / m - 0.5L : (long double)i * (n - 1) / fmaxl(m - 1, 1);
  return fmaxl(1 - fabsl(fminl(fmaxl(place, 0), n - 1) - k), 0);
}

static long double resized(const plain *x, const int64_t *at, tg_dims size, tg_interpolation mode) {
  const int last = x->shape.count - 1;
  const int64_t h = size.count == 2 ? x->shape.at[2] : 1, w = x->shape.at[last];
  long double sum = 0;
  for (int64_t k = 0; k < h * w; k++) {
    const long double down = size.count == 2 ? share(mode, k / w, h, at[2], size.at[0]) : 1;
    sum += down * share(mode, k % w, w, at[last], size.at[size.count - 1]) *
           x->values[(at[0] * x->shape.at[1] + at[1]) * h * w + k];
  }
  return sum;
}

#define RESIZE(name, mode, ...)                                                                \
  static tg_tensor name(tg_tensor x) { return tg_interpolate(x, TG_DIMS(__VA_ARGS__), mode); } \
  static long double name##_at(const plain *in, const int64_t *at) {                           \
    return resized(in, at, TG_DIMS(__VA_ARGS__), mode);                                        \
  }
RESIZE(nearest, TG_NEAREST, 3, 8)
RESIZE(linear, TG_LINEAR, 16)
RESIZE(bilinear, TG_LINEAR, 2, 8)
RESIZE(corners, TG_LINEAR_CORNERS, 7, 1)

static const op_case resizing_cases[] = {
    {"interpolate", {{"a b c A"}}, nearest, .element = nearest_at, "a b 3 8", "F.interpolate(x[0], (3, 8))"},
    {"interpolate", {{"a b A"}}, linear, .element = linear_at, "a b 16", "F.interpolate(x[0], 16, mode='linear')"},
    {"interpolate",
     {{"a b c A"}},
     bilinear,
     .element = bilinear_at,
     "a b 2 8",
     "F.interpolate(x[0], (2, 8), mode='bilinear')"},
    {"interpolate",
     {{"a b c d"}},
     corners,
     .element = corners_at,
     "a b 7 1",
     "F.interpolate(x[0], (7, 1), mode='bilinear', align_corners=True)"},
};
CASES(resizing_cases)
