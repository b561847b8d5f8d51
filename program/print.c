// Lists a plan.
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "engine/source.h"
#include "program/blocks.h"
#include "program/passes.h"
#include "program/program.h"

const char *tgi_step_name(const plan_step *s) {
  if (s->op) return s->op->name;
  if (s->kind == CALL_STEP || s->kind == SUMS_STEP) return s->call.name;
  return s->kind == CHECK_STEP ? "check" : s->kind == OUTPUT_STEP ? "output" : "copy";
}

static void print_member(const plan_step *s, FILE *out) {
  const bool is_gradient =
      s->kind == CLOSURE_STEP || s->kind == ROWS_STEP || (s->kind == RULE_STEP && s->wanted != THE_VALUE);
  fprintf(out, "%s%s", tgi_step_name(s), is_gradient ? "'" : "");
}

static void print_step(const plan_step *s, FILE *out) {
  const plan_step *first = s->kind == FUSED_STEP ? s->members : s;
  fprintf(out, "%4u  ", s->position);
  EACH_MEMBER(m, s) {
    if (m != first) fputs(", ", out);
    print_member(m, out);
  }
  if (s->kind <= CLOSURE_STEP || s->kind == OUTPUT_STEP) {
    const tg_dtype dtype = s->kind == CLOSURE_STEP ? s->node->dtype : first->operands->dtype;
    fprintf(out, "  %s %s", tg_dtype_name(dtype), SHAPE_TEXT(s->shape));
  }
  if (s->kind == FUSED_STEP) fprintf(out, ", fused in blocks of %" PRId64, tgi_block_elements(s->blocks));
  const source_line line = tgi_source_line(s->kind == OUTPUT_STEP ? NULL : first->call.caller);
  if (*line.text) fprintf(out, "  (%s)", line.text);
  fputc('\n', out);
}

static void print_plan(const plan *p, FILE *out) {
  if (p->why_called) {
    fprintf(out, "No passes: the function is called at each run, because %s.\n", p->why_called);
    return;
  }
  uint32_t passes = 0;
  EACH_STEP(s, p->steps) passes++;
  fprintf(out, "%u passes, from %u traced steps. A ' marks a gradient.\n", passes, p->traced_steps);
  EACH_STEP(s, p->steps) print_step(s, out);
  size_t bytes[IN_GRADIENT + 1] = {0};
  EACH_BUFFER(b, p) bytes[b->home] += b->first_use ? b->bytes : 0;
  fprintf(out,
          "Memory: an arena of %zu bytes for %zu of values, with %zu more fused away; %zu of gradients and %zu of "
          "constants.\n",
          p->arena_bytes, bytes[IN_ARENA], bytes[IN_BLOCKS], bytes[IN_GRADIENT], bytes[IN_PLAN]);
}

tg_status tg_print_program(const tg_program *program, FILE *out) {
  tg_tape *tape = tape_of_program(program);
  ENTER(tape);
  if (failed(tape)) return status_of(tape);
  if (!out) tgi_fail(tape, TG_ERROR_ARGUMENT, "the stream is null");
  if (!program->plans) tgi_fail(tape, TG_ERROR_ARGUMENT, "the program has no plan yet; its first tg_run makes one");
  if (!out || !program->plans) return tape->status;
  print_plan(program->plans, out);
  if (fflush(out) || ferror(out)) tgi_fail(tape, TG_ERROR_FILE, "could not write: %s", strerror(errno));
  return tape->status;
}
