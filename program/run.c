#include "program/run.h"

#include <math.h>
#include <string.h>

#include "engine/variable.h"
#include "engine/walk.h"
#include "program/undo.h"

static bool check_finite(const tg_tape *tape, const plan_step *s) {
  EACH_OPERAND(o, s) {
    if (!tgi_all_finite(tape, o->dtype, o->data, o->count)) return false;
  }
  return true;
}

// As in tg_backward, the sums change only once nothing can fail.
static bool add_to_sums(tg_tape *tape, const plan_step *s, pending_sum *pending, row_sum **rows) {
  const int count = s->operand_count / 2;
  if (isnan(tgi_size_of_rows(tape, *rows))) return false;
  for (int i = 0; i < count; i++) {
    const operand *grad = &s->operands[2 * i + 1];
    pending[i].size = tgi_largest_size(tape, grad->dtype, grad->data, grad->count);
    if (!isfinite(pending[i].size)) return false;
  }
  for (int i = 0; i < count; i++) {
    const operand *grad = &s->operands[2 * i + 1];
    const buffer *b = grad->buffer;
    const bool is_own = b->home == IN_GRADIENT && b->index == 2 * i + 1 && b->last_use == s->position;
    pending[i].buffer = is_own ? grad->data : tgi_pool_take(tape, grad->count, size_of(grad->dtype));
    if (is_own) grad->buffer->data = NULL;
    if (!is_own && pending[i].buffer) memcpy(pending[i].buffer, grad->data, bytes_of(grad));
  }
  for (int i = 0; i < count; i++) {
    if (failed(tape)) {
      tgi_pool_give(tape, pending[i].buffer);
    } else {
      tgi_add_sized_grad(tape, s->operands[2 * i].buffer->variable, pending[i].buffer, pending[i].size);
    }
  }
  if (!failed(tape)) tgi_add_row_sums(tape, rows);
  return true;
}

static void run_forward(tg_tape *tape, const plan_step *s) {
  variable *changed = has_effect(s) ? s->operands[1].buffer->variable : NULL;
  if (changed) s->node->in[0]->body->variable = changed;
  s->op->forward(tape, s->node);
  if (changed && overwrites_variable(s) && !failed(tape)) note_overwrite(tape, changed);
}

// False to stop the run.
static bool run_step(tg_tape *tape, const instruction *i, const tg_tensor *outputs, row_sum **rows) {
  const plan_step *s = i->step;
  bool is_finite = true;
  switch (s->kind) {
    case FORWARD_STEP:
      run_forward(tape, s);
      break;
    case CLOSURE_STEP:
      s->op->backward(tape, s->node, s->operands->data, i->into);
      break;
    case ROWS_STEP:
      tgi_find_rows(tape, s->node, s->operands[0].data, s->operands[1].buffer->variable, rows);
      break;
    case CHECK_STEP:
      is_finite = check_finite(tape, s);
      break;
    case SUMS_STEP:
      is_finite = add_to_sums(tape, s, i->pending, rows);
      break;
    case CALL_STEP:
      s->deferred->run(tape, s->subject, s->argument);
      break;
    case OUTPUT_STEP: {
      void *to = data_of(node_at(tape, outputs[s->wanted].index));
      if (to != s->operands->data) memcpy(to, s->operands->data, bytes_of(s->operands));
      break;
    }
    default:
      tgi_run_blocks(tape, s->blocks);
  }
  tgi_arena_rewind(&tape->memory.scratch, 0);
  return is_finite && !failed(tape);
}

// Each step is put down to the user's call that it came from, and finds the random stream as that call did.
static bool follow(const plan *p, const tg_tensor *outputs) {
  tg_tape *tape = p->tape;
  const uint64_t first_draw = tape->random.counter;
  row_sum *rows = NULL;
  KEEP_MODES(tape);
  for (const instruction *i = p->bound->instructions, *end = p->bound->end; i < end; i++) {
    if (i->kernel) {
      i->kernel(&i->call);
      continue;
    }
    tape->modes.call = i->step->call.name ? i->step->call : kept.modes.call;
    tape->random.counter = first_draw + i->step->draws;
    if (run_step(tape, i, outputs, &rows)) continue;
    tgi_free_row_sums(tape, rows);
    return false;
  }
  tape->random.counter = first_draw + p->draws;
  return true;
}

// ---- Before and after ----

static void find_addresses(const plan *p, const tg_tensor *inputs, tg_tensor *outputs) {
  tg_tape *tape = p->tape;
  const struct bound_plan *bound = p->bound;
  for (int64_t i = 0; i < bound->output_count; i++) {
    const plan_step *s = bound->outputs[i];
    const node *y = tgi_new_constant(tape, s->operands->dtype, s->shape);
    if (!y) return;
    outputs[s->wanted] = handle_of(tape, y);
  }
  for (int64_t i = 0; i < bound->own_count && !failed(tape); i++) {
    buffer *b = bound->own[i];
    if (b->home == IN_GRADIENT) b->data = tgi_pool_take(tape, 1, b->bytes);
    if (b->home == IN_OUTPUT) b->data = data_of(node_at(tape, outputs[b->index].index));
    if (b->home != IN_INPUT) continue;
    const node *x = node_at(tape, inputs[b->index].index);
    b->data = data_of(x);
    b->variable = variable_of(x);
  }
  for (const moving_address *each = bound->moving; !failed(tape) && each < bound->moving + bound->moving_count; each++)
    *each->place = (char *)each->buffer->data + each->offset;
}

static void give_back_buffers(const plan *const *ended) {
  const plan *p = *ended;
  for (int64_t i = 0; i < p->bound->own_count; i++) {
    buffer *b = p->bound->own[i];
    if (b->home == IN_GRADIENT) tgi_pool_give(p->tape, b->data);
    if (b->home == IN_ARENA) tgi_clear_grad(p->tape, b->variable);
    b->data = NULL;
  }
}

bool tgi_run_plan(const plan *p, const tg_tensor *inputs, tg_tensor *outputs) {
  tg_tape *tape = p->tape;
  const uint32_t boundary = tape->count;
  const random_stream random = tape->random;
  AT_EXIT(give_back_buffers) const plan *running = p;
  AT_EXIT(tgi_close_undo) undo_log log = {tape};
  find_addresses(p, inputs, outputs);
  if (!failed(tape)) tgi_keep_for_undo(&log, p);
  if (!failed(tape) && follow(p, outputs)) {
    tape->modes.recording = p->recording_after;
    return true;
  }
  tgi_truncate(tape, boundary);
  if (failed(tape)) return false;
  tgi_undo(&log);
  tape->random = random;
  return false;
}
