// Views, parts, joins, borders and masks.
#include "tests/ops/cases/case.h"

static tg_tensor reshape(tg_tensor x) { return tg_reshape(x, TG_DIMS(-1, 2)); }
static long double reshaped(const plain *in, const int64_t *at) { return in[0].values[2 * at[0] + at[1]]; }

static tg_tensor broadcast_to(tg_tensor x) { return tg_broadcast_to(x, TG_DIMS(2, -1, 3, -1)); }
static long double repeated(const plain *in, const int64_t *at) { return AT(in[0], at[1], 0, at[3]); }

static tg_tensor permute(tg_tensor x) { return tg_permute(x, TG_DIMS(-1, 0, 1)); }
static long double permuted(const plain *in, const int64_t *at) { return AT(in[0], at[1], at[2], at[0]); }

static tg_tensor transpose(tg_tensor x) { return tg_transpose(x, 0, -2); }
static long double transposed(const plain *in, const int64_t *at) { return AT(in[0], at[1], at[0], at[2]); }

static tg_tensor squeeze(tg_tensor x) { return tg_squeeze(x, -2); }
static long double squeezed(const plain *in, const int64_t *at) { return AT(in[0], at[0], 0, at[1]); }
static long double unchanged(long double x) { return x; }

static tg_tensor unsqueeze(tg_tensor x) { return tg_unsqueeze(x, -2); }
static long double unsqueezed(const plain *in, const int64_t *at) { return AT(in[0], at[0], at[2]); }

static tg_tensor flatten(tg_tensor x) { return tg_flatten(x, 1, -2); }
static long double flattened(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], at[1] / 3, at[1] % 3, at[2]);
}

static tg_tensor flip(tg_tensor x) { return tg_flip(x, TG_DIMS(-1, 0)); }
static long double flipped(const plain *in, const int64_t *at) {
  return AT(in[0], in->shape.at[0] - 1 - at[0], at[1], in->shape.at[2] - 1 - at[2]);
}

static tg_tensor select_column(tg_tensor x) { return tg_select(x, 1, -2); }
static long double column(const plain *in, const int64_t *at) { return AT(in[0], at[0], in->shape.at[1] - 2, at[1]); }
// Of a tensor that is not a variable, so that the result shares its storage.
static tg_tensor select_row(tg_tensor x) { return tg_select(tg_mul(x, x), 0, 1); }
static long double row(const plain *in, const int64_t *at) { return AT(in[0], 1, at[0]) * AT(in[0], 1, at[0]); }

static tg_tensor slice_inside(tg_tensor x) { return tg_slice(x, -1, 1, -2, 1); }
static long double inside(const plain *in, const int64_t *at) { return AT(in[0], at[0], at[1] + 1); }
static tg_tensor slice_odd(tg_tensor x) { return tg_slice(x, 0, 1, INT64_MAX, 2); }
static long double odd(const plain *in, const int64_t *at) { return AT(in[0], 2 * at[0] + 1, at[1]); }
static tg_tensor slice_backwards(tg_tensor x) { return tg_slice(x, 1, -1, INT64_MIN, -3); }
static long double backwards(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], in->shape.at[1] - 1 - 3 * at[1]);
}

static tg_tensor split_evenly(tg_tensor x) {
  tg_tensor parts[3];
  tg_split(x, NULL, 3, -1, parts);
  return tg_mul(parts[0], parts[2]);
}
static long double outer_thirds(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], at[1]) * AT(in[0], at[0], at[1] + in->shape.at[1] / 3 * 2);
}
static tg_tensor split_by_sizes(tg_tensor x) {
  tg_tensor parts[3];
  tg_split(x, (const int64_t[]){1, 0, 3}, 3, 0, parts);
  return tg_mul(parts[0], parts[2]);
}
static long double first_times_rest(const plain *in, const int64_t *at) {
  return AT(in[0], 0, at[1]) * AT(in[0], at[0] + 1, at[1]);
}

static tg_tensor glu(tg_tensor x) { return tg_glu(x, -1); }
static long double gated(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], at[1]) / (1 + expl(-AT(in[0], at[0], at[1] + in->shape.at[1] / 2)));
}

static tg_tensor diagonal_above(tg_tensor x) { return tg_diagonal(x, 1, 0, -1); }
static long double above(const plain *in, const int64_t *at) { return AT(in[0], at[1], at[0], at[1] + 1); }
static tg_tensor diagonal_below(tg_tensor x) { return tg_diagonal(x, -2, 1, 0); }
static long double below(const plain *in, const int64_t *at) { return AT(in[0], at[0], at[0] + 2); }

static tg_tensor concat(const tg_tensor *in) { return tg_concat((const tg_tensor[]){in[0], in[1], in[0]}, 3, -2); }
static long double joined(const plain *in, const int64_t *at) {
  const int64_t first = in[0].shape.at[1], place = at[1] % (first + in[1].shape.at[1]);
  return place < first ? AT(in[0], at[0], place, at[2]) : AT(in[1], at[0], place - first, at[2]);
}

static tg_tensor stack_first(const tg_tensor *in) { return tg_stack(in, 3, 0); }
static long double stacked_first(const plain *in, const int64_t *at) { return element_of(&in[at[0]], at + 1); }
static tg_tensor stack_last(const tg_tensor *in) { return tg_stack(in, 2, -1); }
static long double stacked_last(const plain *in, const int64_t *at) { return AT(in[at[1]], at[0]); }

static tg_tensor pad(tg_tensor x) { return tg_pad(x, TG_DIMS(1, 2, -1, 3), 1.5); }
static long double padded(const plain *in, const int64_t *at) {
  const long double x = AT(in[0], at[0], at[1] + 1, at[2] - 1);
  return isnan(x) ? 1.5 : x;
}

// Each of these has axes of size 3 and 4, padded to 6 and 7.
static const tg_dims BORDER = {4, {2, 1, 1, 2}};
static tg_tensor reflect(tg_tensor x) { return tg_pad_with(x, BORDER, TG_PAD_REFLECT); }
static long double reflected(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], "101210"[at[1]] - '0', "2101232"[at[2]] - '0');
}
static tg_tensor replicate(tg_tensor x) { return tg_pad_with(x, BORDER, TG_PAD_REPLICATE); }
static long double replicated(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], "001222"[at[1]] - '0', "0001233"[at[2]] - '0');
}
static tg_tensor wrap(tg_tensor x) { return tg_pad_with(x, BORDER, TG_PAD_CIRCULAR); }
static long double wrapped(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], "201201"[at[1]] - '0', "2301230"[at[2]] - '0');
}

static tg_tensor crop_and_wrap(tg_tensor x) { return tg_pad_with(x, TG_DIMS(-1, 2, 1, -1), TG_PAD_CIRCULAR); }
static long double cropped_and_wrapped(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], "101"[at[1]] - '0', "12312"[at[2]] - '0');
}

static tg_tensor tril(tg_tensor x) { return tg_tril(x, -1); }
static long double lower(const plain *in, const int64_t *at) { return at[2] - at[1] <= -1 ? element_of(in, at) : 0; }
static tg_tensor triu(tg_tensor x) { return tg_triu(x, 2); }
static long double upper(const plain *in, const int64_t *at) { return at[2] - at[1] >= 2 ? element_of(in, at) : 0; }

static tg_tensor masked_fill(tg_tensor x, tg_tensor mask) { return tg_masked_fill(x, mask, 7); }
static long double filled(const long double *x) { return x[1] ? 7 : x[0]; }

static tg_tensor roll_on(tg_tensor x) { return tg_roll(x, 5, -1); }
static long double rolled_on(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], (at[1] + 5 * (in->shape.at[1] - 1)) % in->shape.at[1]);
}
static tg_tensor roll_back(tg_tensor x) { return tg_roll(x, -3, 0); }
static long double rolled_back(const plain *in, const int64_t *at) {
  return AT(in[0], (at[0] + 3) % in->shape.at[0], at[1]);
}

static tg_tensor tile_more_axes(tg_tensor x) { return tg_tile(x, TG_DIMS(2, 1, 3)); }
static long double tiled_more(const plain *in, const int64_t *at) { return AT(in[0], at[1], at[2] % in->shape.at[1]); }
static tg_tensor tile_fewer_axes(tg_tensor x) { return tg_tile(x, TG_DIMS(2, 2)); }
static long double tiled_fewer(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], at[1] % in->shape.at[1], at[2] % in->shape.at[2]);
}

static long double on_the_diagonal(const plain *in, const int64_t *at) {
  return at[1] == at[2] ? element_of(in, at) : 0;
}

static const op_case shape_cases[] = {
    {"roll", {{"a A"}}, roll_on, .element = rolled_on, "a A", "x[0].roll(5, -1)"},
    {"roll", {{"a+1 A"}}, roll_back, .element = rolled_back, "a+1 A", "x[0].roll(-3, 0)"},
    {"tile", {{"a A"}}, tile_more_axes, .element = tiled_more, "2 a 3A", "x[0].tile(2, 1, 3)"},
    {"tile", {{"a b c"}}, tile_fewer_axes, .element = tiled_fewer, "a 2b 2c", "x[0].tile(2, 2)"},
    {"diag_embed", {{"a b"}}, tg_diag_embed, .element = on_the_diagonal, "a b b", "x[0].diag_embed()"},
    {"reshape", {{"2 A"}}, reshape, .element = reshaped, "A 2", "x[0].reshape(-1, 2)"},
    {"broadcast_to", {{"a 1 A"}}, broadcast_to, .element = repeated, "2 a 3 A", "x[0].expand(2, -1, 3, -1)"},
    {"permute", {{"a b A"}}, permute, .element = permuted, "A a b", "x[0].permute(-1, 0, 1)"},
    {"transpose", {{"a b A"}}, transpose, .element = transposed, "b a A", "x[0].transpose(0, -2)"},
    {"squeeze", {{"a 1 A"}}, squeeze, .element = squeezed, "a A", "x[0].squeeze(-2)"},
    {"squeeze", {{"2 A"}}, squeeze, .of_one = unchanged, .torch = "x[0].squeeze(-2)"},
    {"unsqueeze", {{"a A"}}, unsqueeze, .element = unsqueezed, "a 1 A", "x[0].unsqueeze(-2)"},
    {"flatten", {{"a b 3 c"}}, flatten, .element = flattened, "a 3b c", "x[0].flatten(1, -2)"},
    {"flip", {{"a b A"}}, flip, .element = flipped, "a b A", "x[0].flip(-1, 0)"},
    {"select", {{"a b+1 A"}}, select_column, .element = column, "a A", "x[0].select(1, -2)"},
    {"select", {{"a+1 A"}}, select_row, .element = row, "A", "(x[0] * x[0])[1]"},
    {"slice", {{"a A+3"}}, slice_inside, .element = inside, "a A", "x[0][:, 1:-2]"},
    {"slice", {{"2a+1 A"}}, slice_odd, .element = odd, "a A", "x[0][1::2]"},
    {"slice", {{"a 3b+1"}}, slice_backwards, .element = backwards, "a b+1", "x[0].flip(1)[:, ::3]"},
    {"split", {{"a 3A"}}, split_evenly, .element = outer_thirds, "a A", "torch.mul(*x[0].chunk(3, -1)[::2])"},
    {"split", {{"4 A"}}, split_by_sizes, .element = first_times_rest, "3 A", "torch.mul(*x[0].split([1, 0, 3])[::2])"},
    {"glu", {{"a 2A"}}, glu, .element = gated, "a A", "F.glu(x[0], -1)"},
    {"diagonal", {{"a b a+3"}}, diagonal_above, .element = above, "b a", "x[0].diagonal(1, 0, -1)"},
    {"diagonal", {{"a+1 a+2"}}, diagonal_below, .element = below, "a", "x[0].diagonal(-2, 1, 0)"},
    {"concat", {{"a b A"}, {"a c A"}}, .call = concat, .element = joined, "a 2b+c A", "torch.cat([*x, x[0]], -2)"},
    {"stack", {{"a A"}, {"a A"}, {"a A"}}, .call = stack_first, .element = stacked_first, "3 a A", "torch.stack(x)"},
    {"stack", {{""}, {""}, {""}}, .call = stack_first, .element = stacked_first, "3", "torch.stack(x)"},
    {"stack", {{"A"}, {"A"}}, .call = stack_last, .element = stacked_last, "A 2", "torch.stack(x, -1)"},
    {"pad", {{"a b+1 A"}}, pad, .element = padded, "a b+3 A+3", "F.pad(x[0], (1, 2, -1, 3), value=1.5)"},
    {"pad_with", {{"a 3 4"}}, reflect, .element = reflected, "a 6 7", "F.pad(x[0], (2, 1, 1, 2), 'reflect')"},
    {"pad_with", {{"a 3 4"}}, replicate, .element = replicated, "a 6 7", "F.pad(x[0], (2, 1, 1, 2), 'replicate')"},
    {"pad_with", {{"a 3 4"}}, wrap, .element = wrapped, "a 6 7", "F.pad(x[0], (2, 1, 1, 2), 'circular')"},
    {"pad_with",
     {{"a 3 4"}},
     crop_and_wrap,
     .element = cropped_and_wrapped,
     "a 3 5",
     "F.pad(x[0], (-1, 2, 1, -1), 'circular')"},
    {"tril", {{"a B A"}}, tril, .element = lower, "a B A", "x[0].tril(-1)"},
    {"triu", {{"a b A"}}, triu, .element = upper, "a b A", "x[0].triu(2)"},
    {"masked_fill",
     {{"*"}, {"*", .kind = BOOLS}},
     .binary = masked_fill,
     .of_each = filled,
     .torch = "x[0].masked_fill(x[1], 7)"},
};
CASES(shape_cases)
