// An element's index is read as digits, one for each prime factor of each axis. A digit splits the input if, for each
// of its bits, no result changes both when the elements that have the bit move and when the others do. The digits that
// split make up the label of a part.
#include "grad/check/parts.h"

enum { DEAD = -1 };  // the label of a result that no move changes

typedef struct {
  trial *trial;
  int64_t count;
  int64_t *of_input, *of_output;  // labels below `count`
  int64_t *digits;                // [outputs]: of the digit that is being tried
} labels;

typedef struct {
  int64_t period, radix;
} digit;

static int64_t digit_of(digit d, int64_t k) { return k / d.period % d.radix; }

// Moves, by t->steps, the elements whose digit has or lacks the bit. The results go to `result`.
static bool move_half(trial *t, digit d, int64_t bit, bool has_it, double *result) {
  for (int64_t start = 0, value = 0; start < t->size; start += d.period, value = value + 1 < d.radix ? value + 1 : 0) {
    const bool moves = ((value & bit) != 0) == has_it;
    for (int64_t k = start; k < start + d.period; k++) t->point[k] = moves ? t->x[k] + t->steps[k] : t->x[k];
  }
  t->runs++;
  return tgi_evaluate(t->of, t->range, t->point, result);
}

static bool splits(labels *l, digit d) {
  trial *t = l->trial;
  double *with = t->sample, *without = t->evens;
  memset(l->digits, 0, (size_t)t->outputs * sizeof *l->digits);
  for (int64_t bit = 1; bit < d.radix; bit *= 2) {
    if (!move_half(t, d, bit, true, with) || !move_half(t, d, bit, false, without)) return false;
    for (int64_t j = 0; j < t->outputs; j++) {
      if (t->weights[j] == 0 || (with[j] == t->y[j] && without[j] == t->y[j])) {
        l->digits[j] = DEAD;
      } else if (with[j] != t->y[j]) {
        l->digits[j] |= bit;
        if (without[j] != t->y[j] || l->digits[j] >= d.radix) return false;
      }
    }
  }
  for (int64_t k = 0; k < t->size; k++) l->of_input[k] = l->of_input[k] * d.radix + digit_of(d, k);
  for (int64_t j = 0; j < t->outputs; j++) {
    const bool is_dead = l->of_output[j] == DEAD || l->digits[j] == DEAD;
    l->of_output[j] = is_dead ? DEAD : l->of_output[j] * d.radix + l->digits[j];
  }
  l->count *= d.radix;
  return true;
}

// Takes digits off the top of an axis, and then off the bottom. A flat input may be rows, or columns, of any length.
static void split_axis(labels *l, int64_t period, int64_t length) {
  for (int end = 0; end < 2; end++) {
    for (int64_t prime = 2, rest = length; rest > 1 && l->count < l->trial->outputs; prime++) {
      if (prime * prime > rest) prime = rest;
      if (rest % prime) continue;
      while (rest % prime == 0) rest /= prime;
      while (length % prime == 0 && splits(l, (digit){end ? period : period * (length / prime), prime})) {
        length /= prime;
        if (end) period *= prime;
      }
    }
  }
}

// Dead results, such as those on relu's flat side, and the parts that have no other, make one last part.
static void gather_the_rest(labels *l) {
  trial *t = l->trial;
  bool *has_result = tgi_working_room(t->check->tape, l->count, sizeof *has_result), has_rest = false;
  if (!has_result) return;
  for (int64_t j = 0; j < t->outputs; j++) {
    if (l->of_output[j] != DEAD) has_result[l->of_output[j]] = true;
  }
  for (int64_t k = 0; k < t->size; k++) {
    if (!has_result[l->of_input[k]]) l->of_input[k] = l->count, has_rest = true;
  }
  for (int64_t j = 0; j < t->outputs; j++) {
    if (l->of_output[j] != DEAD) continue;
    l->of_output[j] = l->count;
    if (!has_rest) t->weights[j] = 0;  // it is some part's, whose sum would lack it
  }
  l->count++;
}

static void sort_by_label(const int64_t *label, int64_t size, int64_t count, int64_t *sorted, int64_t *starts) {
  for (int64_t k = 0; k < size; k++) starts[label[k]]++;
  for (int64_t i = 0; i < count; i++) starts[i + 1] += starts[i];
  for (int64_t k = size; k-- > 0;) sorted[--starts[label[k]]] = k;
}

partition tgi_find_parts(trial *t) {
  tg_tape *tape = t->check->tape;
  labels l = {t, 1, tgi_working_room(tape, t->size, sizeof(int64_t)),
              tgi_working_room(tape, t->outputs, sizeof(int64_t)), tgi_working_room(tape, t->outputs, sizeof(int64_t))};
  if (failed(tape)) return unsplit();
  // The moves are long, so that they show in any type, but towards the usual size, and so within the domain.
  tgi_draw_signed(t->check, t->steps, t->size, 0.25);
  for (int64_t k = 0; k < t->size; k++) {
    const double x = t->x[k], way = fabs(x) > t->usual_size ? -x : copysign(t->usual_size, x);
    t->steps[k] = t->frozen[k] ? 0 : fabs(t->steps[k]) * way;
  }
  const tg_dims shape = is_of_one_input(t) ? *input_shape(t) : TG_DIMS(t->size);
  int64_t period = t->size;
  for (int axis = 0; axis < shape.count; axis++) split_axis(&l, period /= shape.at[axis], shape.at[axis]);
  if (l.count == 1) return unsplit();

  gather_the_rest(&l);
  const partition found = {l.count, tgi_working_room(tape, t->size, sizeof(int64_t)), l.digits,
                           tgi_working_room(tape, l.count + 1, sizeof(int64_t)),
                           tgi_working_room(tape, l.count + 1, sizeof(int64_t))};
  if (failed(tape)) return unsplit();
  sort_by_label(l.of_input, t->size, l.count, found.inputs, found.input_starts);
  sort_by_label(l.of_output, t->outputs, l.count, found.outputs, found.output_starts);
  return found;
}
