// Calls a function with unknown inputs, twice, to learn its steps and that they do not change.
#include <string.h>

#include "engine/source.h"
#include "engine/variable.h"
#include "program/passes.h"
#include "program/tracer.h"

input_kind tgi_kind_of_input(const node *x) {
  if (!x) return (input_kind){.is_none = true};
  const bool is_variable = owns_variable(x);
  return (input_kind){*shape_of(x),  x->dtype,    false,
                      x->needs_grad, is_variable, is_variable && variable_of(x)->is_state};
}

static tg_tensor stand_in_for(tracer *t, const node *x, int index) {
  t->plan->inputs[index] = tgi_kind_of_input(x);
  if (!x) return TG_NONE;
  node *n = tgi_push_unknown(t->tape, x->dtype, shape_of(x));
  buffer *b = tgi_new_buffer(t->plan, IN_INPUT, (size_t)numel_of(x) * size_of(x->dtype));
  if (!n || !b) return invalid(t->tape);
  b->index = index;
  n->needs_grad = x->needs_grad;
  if (owns_variable(x) && (b->variable = tgi_plan_take(t->plan, 1, sizeof(variable)))) {
    *b->variable = (variable){.node = n, .is_state = variable_of(x)->is_state};
    n->body->variable = b->variable;
  }
  tgi_give_traced(t, n, (traced_value){b});
  return handle_of(t->tape, n);
}

// ---- Leaving the tape as it was ----

// Tracing marks variables as overwritten, so that it meets the errors that running would.
typedef struct {
  tg_tape *tape;
  uint32_t count;
  uint64_t last_overwrite, raw_reads, *written;
} tape_before;

static tape_before note_tape(tg_tape *tape) {
  int64_t count = 0;
  for (const variable *each = tape->variables; each; each = each->older) count++;
  uint64_t *written = tgi_pool_take(tape, count, sizeof *written), *next = written;
  for (const variable *each = tape->variables; next && each; each = each->older) *next++ = each->written;
  return (tape_before){tape, tape->count, tape->last_overwrite, tape->raw_reads, written};
}

static void restore_tape(const tape_before *before) {
  tg_tape *tape = before->tape;
  tgi_truncate(tape, before->count);
  const uint64_t *next = before->written;
  for (variable *each = tape->variables; next && each; each = each->older) {
    each->written = *next++;
    each->has_traced_sum = false;
    each->stepped_at = 0;
  }
  tape->last_overwrite = before->last_overwrite;
  tape->raw_reads = before->raw_reads;
  tgi_pool_give(tape, before->written);
}

// ---- One trace ----

static void close_tracer(tracer *t) {
  close_key_table(&t->values);
  close_key_table(&t->known);
  tgi_free_plan(t->plan);
}

static void call_traced(tracer *t, const procedure *what, const tg_tensor *inputs, tg_tensor *outputs) {
  USER_CODE(t->tape, NULL);
  what->f(inputs, outputs, what->context);
  t->plan->recording_after = t->tape->modes.recording;
}

static void add_output(tracer *t, tg_tensor output, int index) {
  const node *x = is_none(output) ? NULL : node_of(t->tape, output);
  plan_step *s = x ? tgi_new_step(t, OUTPUT_STEP, NULL, 1) : NULL;
  if (!s || !tgi_add_read(t, s, x, AS_INPUT, 0)) return;
  s->shape = tgi_kept_shape(t, shape_of(x));
  s->wanted = index;
  tgi_append_step(t, s);
}

static plan *trace_once(tg_tape *tape, const procedure *what, const tg_tensor *inputs) {
  AT_EXIT(close_tracer) tracer t = {.tape = tape, .plan = tgi_new_plan(tape), .values = {tape}, .known = {tape}};
  AT_EXIT(restore_tape) const tape_before before = note_tape(tape);
  SCOPED tg_tensor *handles = tgi_pool_take_zeroed(tape, what->input_count + what->output_count, sizeof *handles);
  plan *p = t.plan;
  if (failed(tape) || !(p->inputs = tgi_plan_take(p, what->input_count, sizeof *p->inputs))) return NULL;
  p->input_count = what->input_count;
  p->output_count = what->output_count;
  p->recording = tape->modes.recording;
  p->is_for_export = what->exporter != NULL;
  t.exporter = what->exporter;
  t.end = &p->steps;
  t.boundary = tape->count;
  t.first_draw = tape->random.counter;
  tgi_set_value_hooks(&t.hooks);
  tgi_set_step_hooks(&t.hooks);
  tgi_set_sweep_hooks(&t.hooks);
  if (t.exporter) t.exporter->begin(&t);

  KEEP_MODES_AND_RANDOM(tape);
  tape->modes.trace = &t.hooks;
  tape->modes.trapping = false;
  tg_tensor *outputs = handles + what->input_count;
  for (int i = 0; i < what->input_count; i++) handles[i] = stand_in_for(&t, live_node(tape, inputs[i]), i);
  if (!failed(tape)) call_traced(&t, what, handles, outputs);
  if (t.exporter && !failed(tape)) t.exporter->end(&t);
  for (int i = 0; i < what->output_count; i++) add_output(&t, outputs[i], i);
  if (failed(tape)) return NULL;
  p->draws = tape->random.counter - t.first_draw;
  if (t.reads_recorded && p->differentiates) p->why_called = "it differentiates through a tensor recorded outside it";
  t.plan = NULL;
  return p;
}

// ---- Comparing traces ----

// A capture's padding holds whatever was on the stack. With the same stack and epochs, two traces agree in that too.
__attribute__((noinline)) static void clear_stack(void) {
  volatile uint64_t words[2048];
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) words[i] = 0;
}

typedef struct {
  tg_tape *tape;
  uint64_t epoch, last_epoch;
  plan *latest;
  struct step_digest {
    uint64_t structure, capture;
  } * digests;
  uint32_t count;
} trace_history;

static void close_history(const trace_history *h) {
  if (h->tape->epoch < h->last_epoch) h->tape->epoch = h->last_epoch;
  tgi_free_plan(h->latest);
  tgi_pool_give(h->tape, h->digests);
}

// Buffers are numbered as they are met, so it remains to see which tensors and constants they stand for.
static struct step_digest digest_of(const plan_step *s) {
  uint64_t hash = mixed(tgi_hash_work(s), s->draws);
  if (s->kind == CALL_STEP) hash = mixed(mixed(hash, (uintptr_t)s->deferred), s->subject_serial);
  EACH_OPERAND(o, s) {
    const buffer *b = o->buffer;
    hash = mixed(hash, b->id);
    if (b->home == IN_OUTER) hash = mixed(hash, (uintptr_t)b->data);
    if (b->home == IN_PLAN && !o->buffer->mark++) hash = tgi_mix_bytes(hash, b->data, b->bytes);
  }
  return (struct step_digest){hash, tgi_hash_capture(s)};
}

// The first step that is not as in the trace before, which it then replaces. Null if none is, though it may be shorter.
static const plan_step *compare_with_last(trace_history *h, bool *only_captures_differ, bool *is_same) {
  const plan *p = h->latest;
  struct step_digest *digests = tgi_pool_take(h->tape, p->traced_steps, sizeof *digests);
  const plan_step *first = NULL;
  uint32_t at = 0;
  *only_captures_differ = p->traced_steps == h->count;
  EACH_STEP(s, digests ? p->steps : NULL) {
    digests[at] = digest_of(s);
    const bool same_structure = at < h->count && digests[at].structure == h->digests[at].structure;
    if (!first && !(same_structure && digests[at].capture == h->digests[at].capture)) first = s;
    *only_captures_differ &= same_structure;
    at++;
  }
  *is_same = !first && at == h->count;
  tgi_pool_give(h->tape, h->digests);
  h->digests = digests;
  h->count = at;
  return first;
}

static void refuse_change(tg_tape *tape, const plan_step *first) {
  const source_line line = tgi_source_line(first ? first->call.caller : NULL);
  tgi_fail(tape, TG_ERROR_ARGUMENT,
           "the function recorded something else when it was traced again, from %s%s%s on; what changes from call to "
           "call, such as a step counter, must be an input or a state",
           first ? tgi_step_name(first) : "its end", *line.text ? " at " : "", line.text);
}

plan *tgi_trace(tg_tape *tape, const procedure *what, const tg_tensor *inputs) {
  next_epoch(tape);
  AT_EXIT(close_history) trace_history h = {tape, tape->epoch};
  // The first trace grows the tape, which leaves other things on the stack. If that may be all, a third settles it.
  for (int traces = 1;; traces++) {
    tgi_free_plan(h.latest);
    h.latest = NULL;
    tape->epoch = h.epoch;
    clear_stack();
    h.latest = trace_once(tape, what, inputs);
    if (tape->epoch > h.last_epoch) h.last_epoch = tape->epoch;
    if (!h.latest) return NULL;
    bool only_captures_differ, is_same;
    const plan_step *first = compare_with_last(&h, &only_captures_differ, &is_same);
    if (traces > 1 && !is_same && !(traces == 2 && only_captures_differ)) refuse_change(tape, first);
    if (failed(tape)) return NULL;
    if (traces > 1 && is_same) break;
  }
  plan *p = h.latest;
  h.latest = NULL;
  return p;
}
