// Lets steps write outputs and gradients where they will stay, so that handing them over copies nothing.
#include "program/passes.h"

// Of several gradients for one variable only the first moves, since all such buffers are taken as the run begins.
static void hand_over_gradients(const plan_step *s) {
  for (const operand *pair = s->operands; pair < s->operands + s->operand_count; pair += 2) {
    buffer *of = pair[0].buffer, *grad = pair[1].buffer;
    if (of->mark || !is_temporary(grad) || !is_whole(&pair[1]) || grad->last_use != s->position) continue;
    of->mark = true;
    grad->home = IN_GRADIENT;
    grad->index = (int)(pair + 1 - s->operands);
  }
}

void tgi_hand_over_results(plan *p) {
  tgi_count_uses(p);
  EACH_STEP(s, p->steps) {
    if (s->kind == SUMS_STEP) hand_over_gradients(s);
    if (s->kind != OUTPUT_STEP || !is_temporary(s->operands->buffer) || !is_whole(s->operands)) continue;
    s->operands->buffer->home = IN_OUTPUT;
    s->operands->buffer->index = s->wanted;
  }
}
