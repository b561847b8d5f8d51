// A program's life: choosing or making a plan for each run, or else calling the function.
#include "program/program.h"

#include <stdlib.h>
#include <string.h>

#include "engine/rewind.h"
#include "engine/variable.h"
#include "grad/replay.h"
#include "program/bind.h"
#include "program/passes.h"
#include "program/run.h"

enum { MOST_PLANS = 8 };

static void free_plans(plan **from) {
  while (*from) {
    plan *p = *from;
    *from = p->next;
    tgi_free_plan(p);
  }
}

static void evict(resident *self) {
  tg_program *program = (tg_program *)self;
  free_plans(&program->plans);
  tgi_release(program->tape, program->arena, program->arena_bytes);
  program->tape = NULL;
}

tg_program *tg_compile(tg_tape *tape, tg_procedure f, int input_count, int output_count, void *context) {
  ENTER(tape);
  if (!f) tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  if (input_count < 0 || output_count < 0 || input_count > INT32_MAX - output_count)
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a function cannot have %d inputs and %d outputs", input_count, output_count);
  tg_program *program = failed(tape) ? NULL : malloc(sizeof *program);  // it may outlive the tape
  if (!program) {
    tgi_fail(tape, TG_ERROR_MEMORY, "out of memory");
    return NULL;
  }
  *program = (tg_program){.tape = tape, .what = {f, context, input_count, output_count}};
  move_in(tape, &program->resident, evict);
  return program;
}

void tg_program_free(tg_program *program) {
  if (tape_of_program(program)) move_out(program->tape, &program->resident);
  free(program);
}

// ---- Choosing a plan ----

static bool has_kind(const input_kind *kind, const node *x) {
  if (!x || kind->is_none) return !x == kind->is_none;
  const variable *of = variable_of(x);
  return kind->dtype == x->dtype && kind->needs_grad == x->needs_grad && kind->is_variable == (of != NULL) &&
         kind->is_state == (of && of->is_state) && tgi_same_shape(&kind->shape, shape_of(x));
}

static bool fits(const plan *p, const tg_tensor *inputs) {
  if (p->recording != p->tape->modes.recording) return false;
  for (int i = 0; i < p->input_count; i++) {
    if (!has_kind(&p->inputs[i], live_node(p->tape, inputs[i]))) return false;
  }
  for (const outer_tensor *each = p->outers; each; each = each->next) {
    const node *x = live_node(p->tape, each->handle);
    if (x && x->needs_grad != each->needs_grad) return false;
  }
  return true;
}

static bool is_resident(const tg_tape *tape, const resident *subject, uint64_t serial) {
  const resident *each = tape->residents;
  while (each && each != subject) each = each->next;
  return each && each->serial == serial;
}

static bool check_outers(const plan *p) {
  tg_tape *tape = p->tape;
  for (const outer_tensor *each = p->outers; each; each = each->next) {
    if (live_node(tape, each->handle)) continue;
    tgi_fail(tape, TG_ERROR_STALE,
             "the function read tensor %u when it was traced, and the tape has been rewound past that; make it before "
             "the mark, or make it an input",
             each->handle.index);
    return false;
  }
  for (int64_t i = 0; p->bound && i < p->bound->call_count; i++) {
    const plan_step *s = p->bound->calls[i];
    if (!s->subject || is_resident(tape, s->subject, s->subject_serial)) continue;
    tgi_fail(tape, TG_ERROR_STALE, "what the function gave to %s when it was traced has been freed", s->call.name);
    return false;
  }
  return true;
}

static void improve(plan *p) {
  static void (*const PASSES[])(plan *) = {tgi_merge_repeats, tgi_read_through,  tgi_drop_unused, tgi_fold_into_weights,
                                           tgi_drop_unused,   tgi_write_through, tgi_accumulate,  tgi_hand_over_results,
                                           tgi_fuse_maps,     tgi_place_buffers};
  for (size_t i = 0; i < sizeof PASSES / sizeof *PASSES && !failed(p->tape); i++) PASSES[i](p);
}

static plan *make_plan(tg_program *program, const tg_tensor *inputs) {
  plan *p = tgi_trace(program->tape, &program->what, inputs);
  if (p && !p->why_called) improve(p);
  if (p && !p->why_called && !failed(p->tape)) tgi_bind_plan(p);
  if (!failed(program->tape)) return p;
  tgi_free_plan(p);
  return NULL;
}

// The plan becomes the latest. One that is stale is dropped, so the next run traces the function as it is then.
static plan *plan_for(tg_program *program, const tg_tensor *inputs) {
  plan **link = &program->plans;
  while (*link && !fits(*link, inputs)) link = &(*link)->next;
  plan *p = *link;
  if (p) *link = p->next;
  if (p && !check_outers(p)) {
    tgi_free_plan(p);
    return NULL;
  }
  if (!p && !(p = make_plan(program, inputs))) return NULL;
  p->next = program->plans;
  program->plans = p;
  link = &p->next;
  for (int kept = 1; *link && kept < MOST_PLANS; kept++) link = &(*link)->next;
  free_plans(link);
  return p;
}

bool tgi_inputs_are_apart(const plan *p, const tg_tensor *inputs) {
  for (int i = 0; i < p->input_count; i++) {
    const node *x = live_node(p->tape, inputs[i]);
    if (!x || !(x->needs_grad || variable_of(x))) continue;
    if (x->op && (p->differentiates || variable_of(x))) return false;
    for (int other = 0; other < i; other++) {
      if (live_node(p->tape, inputs[other]) == x) return false;
    }
    for (const outer_tensor *each = p->outers; each; each = each->next) {
      if (each->handle.index == x->index) return false;
    }
  }
  return true;
}

static bool ready_arena(tg_program *program, const plan *p) {
  if (!program->arena || program->arena_bytes < p->arena_bytes) {
    tgi_release(program->tape, program->arena, program->arena_bytes);
    program->arena = tgi_allocate(program->tape, program->arena_bytes = p->arena_bytes);
  }
  if (program->arena && p->bound->arena != program->arena) tgi_move_to_arena(p, program->arena);
  return program->arena != NULL;
}

// ---- Running ----

static bool call_as_user(const tg_program *program, const tg_tensor *inputs, tg_tensor *outputs) {
  USER_CODE(program->tape, NULL);
  program->what.f(inputs, outputs, program->what.context);
  return program->tape->modes.recording;
}

static void call_function(const tg_program *program, const tg_tensor *inputs, tg_tensor *outputs) {
  tg_tape *tape = program->tape;
  const int count = program->what.output_count;
  TEMPORARY_NODES(tape);
  memset(outputs, 0, (size_t)count * sizeof *outputs);
  tape->modes.recording = call_as_user(program, inputs, outputs);
  tgi_refuse_named_variables(tape, temporary.count);
  for (int i = 0; i < count; i++) {
    if (!is_none(outputs[i])) node_of(tape, outputs[i]);
  }
  if (failed(tape)) return;
  tgi_truncate_keeping(tape, temporary.count, outputs, count);
  if (!failed(tape)) temporary.count = tape->count;
}

// With the trap on, or inside other traced or repeated code, only the function itself will do.
static void run(tg_program *program, const tg_tensor *inputs, tg_tensor *outputs) {
  tg_tape *tape = program->tape;
  const bool may_plan = !tape->modes.trapping && !tape->modes.trace && !tape->modes.replaying;
  const plan *p = may_plan ? plan_for(program, inputs) : NULL;
  const bool has_run = p && !p->why_called && tgi_inputs_are_apart(p, inputs) && ready_arena(program, p) &&
                       tgi_run_plan(p, inputs, outputs);
  if (!has_run && !failed(tape)) call_function(program, inputs, outputs);
}

bool tgi_check_inputs(const tg_program *program, const tg_tensor *inputs) {
  tg_tape *tape = program->tape;
  const int count = program->what.input_count;
  if (count && !inputs) tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs a list of %d inputs", count);
  for (int i = 0; inputs && i < count; i++) {
    if (!is_none(inputs[i])) node_of(tape, inputs[i]);
  }
  return tgi_check_user_call(tape, NULL, 0, NULL, 0);
}

tg_status tg_run(tg_program *program, const tg_tensor *inputs, tg_tensor *outputs) {
  tg_tape *tape = tape_of_program(program);
  ENTER(tape);
  const int count = program ? program->what.output_count : 0;
  if (count && !outputs) tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs room for %d outputs", count);
  SCOPED tg_tensor *results =
      !failed(tape) && tgi_check_inputs(program, inputs) ? tgi_pool_take_zeroed(tape, count, sizeof *results) : NULL;
  if (results) run(program, inputs, results);
  for (int i = 0; outputs && i < count; i++) outputs[i] = results && !failed(tape) ? results[i] : invalid(tape);
  return status_of(tape);
}
