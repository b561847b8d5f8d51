// Runs every case of tests/ops/cases on many samples, and writes the inputs and results for compare.py.
// Each line of JSON is one sample. The arguments are the seed and the number of random shapes.
#include <stdlib.h>

#include "ops/core/registry.h"
#include "tapegrad/derivatives.h"
#include "tests/ops/cases/case.h"

static tg_tape *tape;

// ---- JSON ----

static void put_text(const char *key, const char *text) {
  printf(", \"%s\": \"", key);
  for (; *text; text++) printf(*text == '"' || *text == '\\' || *text < ' ' ? "\\u%04x" : "%c", *text);
  putchar('"');
}

static void put_tensors(const char *key, const tg_tensor *tensors, int count) {
  if (failed(tape)) return;
  printf(", \"%s\": [", key);
  for (int i = 0; i < count; i++) {
    const node *x = node_of(tape, tensors[i]);
    printf("%s{\"dtype\": \"%s\", \"shape\": %s, \"variable\": %d, \"hex\": \"", i ? ", " : "", tg_dtype_name(x->dtype),
           SHAPE_TEXT(shape_of(x)), x->needs_grad);
    const uint8_t *bytes = data_of(x);
    for (size_t at = 0; at < (size_t)numel_of(x) * size_of(x->dtype); at++) {
      putchar_unlocked("0123456789abcdef"[bytes[at] >> 4]);
      putchar_unlocked("0123456789abcdef"[bytes[at] & 15]);
    }
    printf("\"}");
  }
  putchar(']');
}

// ---- One sample ----

// Never near zero, so that an infinite slope shows.
static tg_tensor random_like(tg_tensor x) {
  const tg_tensor sizes = tg_uniform(tape, TG_F32, tg_shape(x), 0.5, 1.5);
  const tg_tensor negative = tg_uniform(tape, TG_I64, tg_shape(x), 0, 2);
  return tg_cast(tg_where(negative, tg_neg(sizes), sizes), tg_dtype_of(x));
}

// The gradients g of sum(y upstream), by both sweeps. Then those of sum(g direction), which are the Hessian times the
// direction and, for the upstream gradient itself, the Jacobian times the direction.
static void put_derivatives(tg_tensor y, const tg_tensor *in, int inputs, int order) {
  tg_tensor xs[MAX_CASE_INPUTS + 1], found[MAX_CASE_INPUTS + 1], directions[MAX_CASE_INPUTS];
  int count = 0;
  for (int i = 0; i < inputs; i++) {
    if (node_of(tape, in[i])->needs_grad) xs[count++] = in[i];
  }
  const tg_tensor upstream = xs[count] = tg_variable_from(random_like(y));
  put_tensors("upstream", &upstream, 1);
  tg_tape_set_recording(tape, false);
  tg_vjp(y, upstream, xs, count, found);
  tg_tape_set_recording(tape, true);
  put_tensors("gradient", found, count);
  if (order < 2) return;

  tg_vjp(y, upstream, xs, count, found);
  put_tensors("recorded gradient", found, count);
  tg_tensor along = tg_full(tape, TG_F64, TG_NO_DIMS, 0);
  for (int i = 0; i < count; i++) {
    directions[i] = random_like(xs[i]);
    along = tg_add(along, tg_sum(tg_mul(found[i], directions[i])));
  }
  put_tensors("directions", directions, count);
  tg_vjp(along, tg_full(tape, TG_F64, TG_NO_DIMS, 1), xs, count + 1, found);
  put_tensors("second derivative", found, count + 1);
}

// The first of the case's float inputs has the type `first`, and the rest have `others`.
static void put_sample(const sample *s, const char *kind, tg_dtype first, tg_dtype others, int order) {
  const tg_mark start = tg_tape_mark(tape);
  tg_tensor in[MAX_CASE_INPUTS];
  unsigned reals = 0;  // bit i: input i is one of them
  for (int i = 0; i < s->count; i++) {
    in[i] = make_input(tape, s, i, reals ? others : first);
    // Negative numbers would wrap to about 255, and sums of their products would have no digits left to compare.
    if (s->of->element && tg_dtype_of(in[i]) == TG_U8) in[i] = tg_cast(tg_abs(tg_cast(in[i], TG_I8)), TG_U8);
    reals |= (unsigned)is_float_input(&s->of->inputs[i]) << i;
  }
  printf("{\"elementwise\": %d, \"reals\": %u", !s->of->element, reals);
  put_text("function", s->of->function);
  put_text("torch", s->of->torch ? s->of->torch : "");
  put_text("kind", kind);
  put_tensors("inputs", in, s->count);
  const tg_tensor y = run_case(tape, s->of, in);
  put_tensors("value", &y, 1);
  if (order && !failed(tape) && node_of(tape, y)->needs_grad) put_derivatives(y, in, s->count, order);
  put_text("error", tg_tape_error(tape));
  puts("}");
  tg_tape_clear_error(tape);
  tg_tape_rewind(tape, start);
}

static void put_in_both_types(const sample *s, const char *kind) {
  put_sample(s, kind, TG_F32, TG_F32, 2);
  put_sample(s, kind, TG_F64, TG_F64, 2);
}

// ---- Kinds of sample ----

static double *renew(plain *input, tg_dims shape) {
  void *values;
  *input = (plain){shape, tg_numel(tg_zeros(tape, TG_F64, shape, &values)), values};
  return values;
}

// Rounded to multiples of `grain`, where the case's range has one: this gives ties, zeros and exact small integers.
static sample coarsened(sample s, double grain) {
  for (int i = 0; i < s.count; i++) {
    const case_input *input = &s.of->inputs[i];
    const double *fine = s.in[i].values;
    double *values = renew(&s.in[i], s.in[i].shape);
    for (int64_t j = 0; j < s.in[i].numel; j++) {
      const double rounded = grain * round(fine[j] / grain) + 0.0;
      const bool inside = input->low == input->high || (rounded > input->low && rounded < input->high);
      values[j] = inside && is_float_input(input) ? rounded : fine[j];
    }
  }
  return s;
}

static const double SPECIAL[] = {0, -0.0, INFINITY, -INFINITY, NAN, 1, -1, 0.5, -0.5, 1.25, 2, -2, 2.5, 3, -3, 6};
enum { SPECIALS = sizeof SPECIAL / sizeof *SPECIAL, NON_FINITE_END = 5 };

// For an elementwise operation: every pair of special values.
static sample special_pairs(sample s) {
  for (int i = 0, floats = 0; i < s.count; i++) {
    double *values = renew(&s.in[i], TG_DIMS(s.count == 1 ? 1 : SPECIALS, SPECIALS));
    const bool is_real = is_float_input(&s.of->inputs[i]);
    for (int64_t j = 0; j < s.in[i].numel; j++) {
      values[j] = is_real ? SPECIAL[floats % 2 ? j / SPECIALS : j % SPECIALS] : j % 3 == 0;
    }
    floats += is_real;
  }
  return s;
}

// For any other: one special value, here and there in the first float input.
static sample sprinkled(sample s, double special) {
  int i = 0;
  while (i < s.count && !is_float_input(&s.of->inputs[i])) i++;
  if (i == s.count) return s;
  const double *plain_values = s.in[i].values, *chance = tg_data_f64(tg_uniform(tape, TG_F64, s.in[i].shape, 0, 1));
  double *values = renew(&s.in[i], s.in[i].shape);
  for (int64_t j = 0; j < s.in[i].numel; j++) values[j] = chance[j] < 0.15 ? special : plain_values[j];
  return s;
}

static bool all_broadcast(const sample *s) {
  for (int i = 0; i < s->count; i++) {
    if (*s->of->inputs[i].shape != '*') return false;
  }
  return !s->of->element;
}

// With one of the case's letters as 0. False if that empties no input.
static bool emptied(sample *s, int letter) {
  bool any = false;
  s->letters[letter] = 0;
  for (int i = 0; i < s->count; i++) {
    const char *sizes = s->of->inputs[i].shape;
    const tg_dims shape = sample_shape(s, *sizes == '*' ? "a A" : sizes);
    const plain before = s->in[i];
    double *values = renew(&s->in[i], shape);
    const bool is_index = s->of->inputs[i].kind == INDICES;
    for (int64_t j = 0; !is_index && j < s->in[i].numel; j++) values[j] = before.values[j % before.numel];
    any |= s->in[i].numel == 0;
  }
  return any;
}

static void put_type_pairs(const sample *s) {
  for (tg_dtype first = TG_BOOL; first <= TG_F64; first++) {
    for (tg_dtype others = TG_BOOL; others <= TG_F64; others++) {
      if (first != others) put_sample(s, "types", first, others, first >= TG_F32 && others >= TG_F32);
    }
  }
}

// Every type; and for several float inputs every pair of types, also with each input at rank 0 if they broadcast.
static void put_types(const op_case *of, uint64_t seed) {
  const sample fine = draw_sample(tape, of, seed), whole = coarsened(fine, 1);
  for (tg_dtype dtype = TG_BOOL; dtype < TG_F32; dtype++) {
    put_sample(is_float(dtype) ? &fine : &whole, "types", dtype, dtype, 1);
  }
  int floats = 0;
  for (int i = 0; i < fine.count; i++) floats += is_float_input(&of->inputs[i]);
  if (floats < 2) return;
  put_type_pairs(&whole);
  for (unsigned scalars = 1; all_broadcast(&whole) && scalars < 1U << whole.count; scalars++) {
    sample s = whole;
    for (int i = 0; i < s.count; i++) {
      if (has_bit(scalars, i)) s.in[i] = (plain){TG_NO_DIMS, 1, s.in[i].values};
    }
    put_type_pairs(&s);
  }
}

static void put_edges(const op_case *of, uint64_t seed) {
  for (int i = 0; i < 4; i++) {
    const sample s = coarsened(draw_sample(tape, of, seed + i), i % 2 ? 0.5 : 1);
    put_in_both_types(&s, "ties");
  }
  const sample plain_sample = draw_sample(tape, of, seed);
  for (int i = 0; i < (all_broadcast(&plain_sample) ? 1 : NON_FINITE_END); i++) {
    const sample s = all_broadcast(&plain_sample) ? special_pairs(plain_sample) : sprinkled(plain_sample, SPECIAL[i]);
    put_in_both_types(&s, "special");
  }
  for (const char *letter = "aA"; *letter; letter++) {
    sample s = plain_sample;
    if (emptied(&s, *letter)) put_sample(&s, "empty", TG_F32, TG_F32, 1);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return fputs("usage: dump SEED SHAPES\n", stderr), 2;
  const uint64_t first_seed = 6000 * strtoull(argv[1], NULL, 10), shapes = strtoull(argv[2], NULL, 10);
  tape = tg_tape_new();
  if (failed(tape)) return fprintf(stderr, "%s\n", tg_tape_error(tape)), 1;
  tg_tape_on_error(tape, NULL, NULL);
  const tg_mark start = tg_tape_mark(tape);
  for (int i = 0; i < case_count(); i++) {
    const op_case *of = case_at(i);
    for (uint64_t seed = first_seed; seed < first_seed + shapes; seed++) {
      const sample s = draw_sample(tape, of, seed);
      put_in_both_types(&s, "random");
    }
    // An internal operation has no counterpart, only a formula that holds for ordinary numbers.
    const operation *op = tgi_find_operation(of->function);
    if (of->torch && !(op && op->internal)) {
      put_types(of, first_seed + 6);
      put_edges(of, first_seed + 6);
    }
    tg_tape_rewind(tape, start);
  }
  tg_tape_free(tape);
  return fflush(stdout) != 0;
}
