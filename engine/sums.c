// The sum of gradients that each variable keeps.
#include "engine/operation.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "tapegrad/derivatives.h"

void tgi_add_grad(tg_tape *tape, variable *to, void *buffer) {
  to->is_grad_finite = false;
  if (!to->grad) {
    to->grad = buffer;
    return;
  }
  tgi_store(tape, real_type(to->node->dtype), to->grad, buffer, numel_of(to->node), true);
  tgi_pool_give(tape, buffer);
}

void tgi_add_scalar_grad(tg_tape *tape, variable *to, number_slot term) {
  to->is_grad_finite = false;
  if (to->grad) {
    tgi_store(tape, real_type(to->node->dtype), to->grad, &term, 1, true);
  } else {
    to->own_grad = term;
    to->grad = &to->own_grad;
  }
}

tg_tensor tg_grad(tg_tensor x) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  const variable *of = tgi_variable_of(tape, x);
  if (!of) return invalid(tape);
  const node *n = of->node;
  node *copy = n->is_scalar ? tgi_push_number(tape, n->dtype) : tgi_new_constant(tape, n->dtype, shape_of(n));
  if (!copy) return invalid(tape);
  if (!of->grad) {
    tgi_fill(data_of(copy), n->dtype, numel_of(n), 0);
  } else if (of->grad == &of->own_grad && n->dtype == real_type(n->dtype)) {
    copy->value = of->own_grad;
  } else {
    tgi_convert(data_of(copy), n->dtype, of->grad, real_type(n->dtype), numel_of(n));
  }
  return handle_of(tape, copy);
}

tg_status tg_set_grad(tg_tensor x, tg_tensor value) {
  tg_tape *tape = TAPE_OF(x, value);
  ENTER(tape);
  variable *of = tgi_variable_of(tape, x);
  const node *from = of ? tgi_value_for(tape, of->node, value) : NULL;
  if (!from) return status_of(tape);
  const tg_dtype dtype = real_type(of->node->dtype);
  of->is_grad_finite = false;
  if (!of->grad) of->grad = tgi_pool_take(tape, numel_of(from), size_of(dtype));
  if (of->grad) tgi_convert(of->grad, dtype, data_of(from), from->dtype, numel_of(from));
  return tape->status;
}

void tg_zero_grad(tg_tape *tape) {
  if (failed(tape)) return;
  for (variable *each = tape->variables; each; each = each->older) tgi_clear_grad(tape, each);
}
