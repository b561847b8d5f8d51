#include "grad/check/claims.h"

#include "grad/recorded.h"
#include "grad/replay.h"
#include "ops/core/run.h"
#include "tapegrad/derivatives.h"

bool tgi_has_way(const subject *s, claim_way how) {
  if (is_wide(how) && !s->wide) return false;
  if (s->node && !s->node->op->recorded && !s->node->op->definition) return how == STORED;
  if (!s->node) return how != ADDED && how != IN_PLACE;
  return how != IN_PLACE || s->node->op->in_place;
}

static bool is_tried(const subject *s, input_range range, int i) {
  return i >= range.first && i < range.end && given_input(s, i)->needs_grad;
}

// What a closure that adds is to find there: of the gradient's size, so that taking it off again loses nothing.
// `claim` becomes its negative.
static void fill_earlier(void *buffer, const node *x, double *claim) {
  for (int64_t k = 0; k < numel_of(x); k++) claim[k] = isfinite(claim[k]) && claim[k] != 0 ? -claim[k] / 2 : 0x1p-10;
  tgi_convert(buffer, real_type(x->dtype), claim, TG_F64, numel_of(x));
  tgi_convert(claim, TG_F64, buffer, real_type(x->dtype), numel_of(x));
  for (int64_t k = 0; k < numel_of(x); k++) claim[k] = -claim[k];
}

// Calls y's closure as a sweep would. Buffers that it must fill start as NaN, so that a gap shows.
static void call_closure(const subject *s, const node *y, claim_way how, input_range range, const double *upstream,
                         double *claim) {
  tg_tape *tape = s->check->tape;
  const node *grad = node_of(tape, tgi_from_doubles(tape, real_type(y->dtype), shape_of(y), upstream));
  gradient *into = tgi_working_room(tape, y->input_count, sizeof *into);
  // Sweeps ask for any subset of the gradients. The stored way asks for all, and the others now for all and now for
  // one. A user's closure gives one at a time anyway, and asking for just that one puts an error down to its input.
  const bool alone = s->is_opaque || (how != STORED && s->check->draws.counter % 2);
  double *share = claim;
  for (int i = 0; into && i < y->input_count; i++) {
    const node *x = y->in[i];
    if (!is_tried(s, range, i) && (alone || !x->needs_grad)) continue;
    const node *buffer = tgi_new_constant(tape, real_type(x->dtype), shape_of(x));
    if (!buffer) return;
    tgi_fill(data_of(buffer), buffer->dtype, numel_of(x), NAN);
    into[i] = (gradient){data_of(buffer), how == ADDED};
    if (!is_tried(s, range, i)) continue;
    if (how == ADDED) fill_earlier(into[i].data, x, share);
    if (how == IN_PLACE && i == range.first && numel_of(x) == numel_of(y) && buffer->dtype == grad->dtype) {
      into[i].data = data_of(grad);
    }
    share += numel_of(x);
  }
  if (!grad || !into) return;
  y->op->backward(tape, y, data_of(grad), into);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  for (int i = range.first; i < range.end; i++) {
    const node *x = y->in[i];
    if (!is_tried(s, range, i)) continue;
    double *got = how == ADDED ? tgi_working_room(tape, numel_of(x), sizeof *got) : claim;
    if (!got) return;
    tgi_convert(got, TG_F64, into[i].data, real_type(x->dtype), numel_of(x));
    for (int64_t k = 0; how == ADDED && k < numel_of(x); k++) claim[k] += got[k];
    claim += numel_of(x);
  }
}

// The gradients as tensors, one for each input that is tried: from a node's recorded rule, or from a whole sweep.
static void record_gradients(const subject *s, const node *y, claim_way how, input_range range, tg_tensor grad,
                             tg_tensor *found) {
  tg_tape *tape = s->check->tape;
  bool *wanted = tgi_working_room(tape, s->count, sizeof *wanted);
  tg_tensor *list = tgi_working_room(tape, s->count, sizeof *list);
  if (!wanted || !list) return;
  for (int i = range.first; i < range.end; i++) wanted[i] = is_tried(s, range, i);
  if (s->node) tgi_recorded_step(tape, y, grad, wanted, list);
  int count = 0;
  for (int i = range.first; i < range.end; i++) {
    if (wanted[i] && s->node) found[count++] = is_none(list[i]) ? zeros_like(tape, y->in[i]) : list[i];
    if (wanted[i] && !s->node) list[count++] = s->moved[i];
  }
  if (s->node) return;
  KEEP_MODES(tape);
  tape->modes.recording = is_recorded(how);
  tg_vjp(handle_of(tape, y), grad, list, count, found);
}

static void call_rules(const subject *s, const node *y, claim_way how, input_range range, const double *upstream,
                       double *claim) {
  tg_tape *tape = s->check->tape;
  tg_tensor *found = tgi_working_room(tape, range.end - range.first, sizeof *found);
  if (!found) return;
  record_gradients(s, y, how, range, tgi_from_doubles(tape, y->dtype, shape_of(y), upstream), found);
  for (int i = range.first; i < range.end && !failed(tape); i++) {
    if (!is_tried(s, range, i)) continue;
    const node *x = given_input(s, i), *got = node_of(tape, *found++);
    if (got && !tgi_same_shape(shape_of(got), shape_of(x))) {
      tgi_fail(tape, TG_ERROR_SHAPE, "the gradient has shape %s, but the input has %s", SHAPE_TEXT(shape_of(got)),
               SHAPE_TEXT(shape_of(x)));
    } else if (got) {
      tgi_convert(claim, TG_F64, data_of(got), got->dtype, numel_of(got));
    }
    claim += numel_of(x);
  }
}

static tg_tensor shake(check *c, const node *x, double epsilon) {
  double *values = tgi_working_room(c->tape, numel_of(x), sizeof *values);
  if (!values) return invalid(c->tape);
  tgi_draw_signed(c, values, numel_of(x), epsilon);
  for (int64_t k = 0; k < numel_of(x); k++) values[k] = tgi_read(data_of(x), x->dtype, k) * (1 + values[k]);
  return tgi_variable_like(c->tape, x, values);
}

// The node whose closures make the claim. Where it can, that is the user's own, with whatever it saved at the time.
static const node *claimant(const subject *s, bool wide, bool shaken) {
  tg_tape *tape = s->check->tape;
  memcpy(s->moved, wide ? s->wide : s->given, (size_t)s->count * sizeof *s->moved);
  if (!shaken) return wide ? node_of(tape, s->base) : s->node ? s->node : node_of(tape, s->seen);
  for (int i = 0; i < s->count; i++) {
    const node *x = node_at(tape, s->moved[i].index);
    if (x->needs_grad) s->moved[i] = shake(s->check, x, tgi_limits_of(wide ? s->base_type : s->given_type).epsilon);
  }
  return node_of(tape, tgi_run_subject(s, s->moved, wide));
}

bool tgi_claim(const subject *s, claim_way how, input_range range, const double *upstream, bool shaken, double *claim) {
  tg_tape *tape = s->check->tape;
  TEMPORARY_NODES(tape);
  const node *y = claimant(s, is_wide(how), shaken);
  if (y && numel_of(y) != numel_of(node_at(tape, s->seen.index))) {
    tgi_fail(tape, TG_ERROR_SHAPE, "its shape has changed");
  } else if (y) {
    (s->node && !is_recorded(how) ? call_closure : call_rules)(s, y, how, range, upstream, claim);
  }
  return !failed(tape);
}
