#include "grad/check/session.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "engine/label.h"
#include "engine/random.h"
#include "engine/source.h"

void tgi_append(char *text, size_t capacity, const char *format, ...) {
  const size_t used = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + used, capacity - used, format, arguments);
  va_end(arguments);
}

static void clear_error(tg_tape *tape) {
  tape->status = TG_OK;
  tape->message[0] = '\0';
}

bool tgi_forgive(tg_tape *tape) {
  if (tape->status == TG_OK || tape->status == TG_ERROR_MEMORY) return false;
  clear_error(tape);
  return true;
}

const char *tgi_cause(const tg_tape *tape) {
  const char *colon = strstr(tape->message, ": ");
  return colon && strncmp(tape->message, "check_", strlen("check_")) == 0 ? colon + 2 : tape->message;
}

static bool is_amount(double x) { return isfinite(x) && x >= 0; }

bool tgi_begin_check(check *c, tg_tape *tape, tg_check_options options) {
  *c = (check){.tape = tape, .options = options, .draws = {.seed = options.seed ^ 0x636865636BU}};
  if (failed(tape)) {
    APPEND(c->report.message, "nothing to check: %s%s", tape ? "the tape has failed: " : "no tensor was given",
           tape ? tape->message : "");
    return false;
  }
  c->report.verdict = TG_CHECK_PASSED;
  c->before.is_kept = true;
  c->before.count = tape->count;
  c->before.random = tape->random;
  c->before.modes = tape->modes;
  tape->modes.recording = tape->modes.replaying = tape->modes.silent = true;
  tape->modes.trapping = false;

  if (options.order < 0 || options.order > HIGHEST_ORDER) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the order is %d; it must be from 1 to %d", options.order, HIGHEST_ORDER);
  }
  if (!is_amount(options.relative_tolerance) || !is_amount(options.absolute_tolerance) || !is_amount(options.step)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the tolerances and the step must be finite and not negative");
  }
  if (!options.order) c->options.order = 1;
  c->order_reached = c->options.order;
  return goes_on(c);
}

void tgi_add_findings(check *c, const tg_check_report *found) {
  tg_check_report *r = &c->report;
  const tg_check_report before = *r;
  if (found->verdict == TG_CHECK_INCONCLUSIVE) SAY_ONCE(c->doubt, "%.500s", found->message);
  if (found->verdict == TG_CHECK_FAILED && c->fault_count < MOST_FAULTS) {
    if (c->fault_count) APPEND(r->message, "\n%s", found->message);
    if (!c->fault_count) *r = *found;
    APPEND(c->faults[c->fault_count].op, "%s", found->op);
    c->faults[c->fault_count++].input = found->input;
  }
  r->checked = before.checked + found->checked;
  r->failed = before.failed + found->failed;
  r->kinks = before.kinks + found->kinks;
  r->unresolved = before.unresolved + found->unresolved;
  r->resolution = fmax(before.resolution, found->resolution);
}

bool tgi_is_known_fault(const check *c, const char *op, int input) {
  for (int i = 0; i < c->fault_count; i++) {
    if (c->faults[i].input == input && strncmp(c->faults[i].op, op, sizeof c->faults[i].op - 1) == 0) return true;
  }
  return false;
}

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void sum_up(check *c) {
  tg_check_report *r = &c->report;
  r->order = c->options.order;
  if (!r->checked && r->kinks) SAY_ONCE(c->doubt, "every element is at a kink or a domain's edge");
  if (!r->checked && !c->doubt[0]) {
    r->verdict = TG_CHECK_ERROR;
    APPEND(r->message, "nothing to check: %s",
           c->exempt ? "every gradient passes through a surrogate or tg_detach"
                     : "no operation passes a gradient to any element");
    return;
  }
  if (c->doubt[0]) {
    r->verdict = TG_CHECK_INCONCLUSIVE;
    APPEND(r->message, "%s; ", c->doubt);
  }
  APPEND(r->message, "%" PRId64 " element%s", r->checked, plural(r->checked));
  if (c->operations) APPEND(r->message, " in %" PRId64 " operation%s", c->operations, plural(c->operations));
  APPEND(r->message, " agree%s with finite differences", r->checked == 1 ? "s" : "");
  if (r->order > 1) APPEND(r->message, " up to order %d", c->order_reached);
  if (r->resolution > 0) APPEND(r->message, ", which would show a relative error of %.1g", r->resolution);
  if (r->unresolved) APPEND(r->message, "; %" PRId64 " unresolved", r->unresolved);
  if (r->kinks) APPEND(r->message, "; %" PRId64 " left out at a kink or a domain's edge", r->kinks);
  if (c->exempt) APPEND(r->message, "; %" PRId64 " surrogate%s exempt", c->exempt, plural(c->exempt));
}

tg_check_report tgi_end_check(check *c) {
  if (!c->before.is_kept) return c->report;
  const bool has_failed = c->tape->status != TG_OK;
  if (has_failed && !c->fault_count) {
    c->report = (tg_check_report){.verdict = TG_CHECK_ERROR};
    APPEND(c->report.message, "%s", c->tape->message);
    return c->report;
  }
  if (!c->fault_count) sum_up(c);
  if (c->note[0]) APPEND(c->report.message, "; %s", c->note);
  if (has_failed) APPEND(c->report.message, "\nthe rest was not checked: %s", tgi_cause(c->tape));
  if (c->fault_count == MOST_FAULTS) APPEND(c->report.message, "\nthe rest was not checked");
  return c->report;
}

void tgi_restore_tape(const check *c) {
  if (!c->before.is_kept) return;
  tg_tape *tape = c->tape;
  clear_error(tape);
  tgi_truncate(tape, c->before.count);
  tape->random = c->before.random;
  tape->modes = c->before.modes;
}

void tgi_draw_signed(check *c, double *values, int64_t count, double low) {
  enum { BATCH = 64 * WORDS_IN_RANDOM_BLOCK };
  uint32_t words[BATCH];
  for (int64_t start = 0; start < count; start += BATCH) {
    const int64_t size = smaller(BATCH, count - start);
    tgi_random_words(c->draws, (uint64_t)start, ceil_div(size, WORDS_IN_RANDOM_BLOCK), words);
    for (int64_t i = 0; i < size; i++) {
      values[start + i] = low * (1 + words[i] * 0x1p-32) * (2.0 * (words[i] & 1) - 1);
    }
  }
  c->draws.counter++;
}

void *tgi_working_room(tg_tape *tape, int64_t count, size_t element_size) {
  // The node is there to own the memory, so that cutting the tape back frees it.
  void *room = tgi_new_constant(tape, TG_BOOL, &tgi_scalar_shape) ? tgi_keep(tape, count, element_size) : NULL;
  return room ? memset(room, 0, (size_t)count * element_size) : NULL;
}

place_text tgi_place_of(const tg_tape *tape, const node *n) {
  place_text place = {""};
  const char *name = tgi_label_of(tape, n);
  const source_line line = tgi_source_line(n->caller);
  APPEND(place.text, "%.63s (node %u", n->op->name, n->index);
  if (name) APPEND(place.text, " \"%.80s\"", name);
  APPEND(place.text, "%s%s)", line.text[0] ? ", " : "", line.text);
  return place;
}
