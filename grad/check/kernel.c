// A kernel is checked as one operation on a tape of its own.
#include <inttypes.h>
#include <string.h>

#include "grad/check/search.h"
#include "grad/replay.h"

static const void *const *input_arrays(tg_tape *tape, const node *y) {
  const void **arrays = tgi_scratch(tape, y->input_count, sizeof(void *));
  for (int i = 0; arrays && i < y->input_count; i++) arrays[i] = data_of(y->in[i]);
  return arrays;
}

static void kernel_forward(tg_tape *tape, node *y) {
  const tg_kernel *kernel = capture_of(y);
  const void *const *inputs = input_arrays(tape, y);
  if (!inputs || !tgi_give_value(tape, y, kernel->dtype, &TG_DIMS(kernel->output_size))) return;
  memset(data_of(y), 0, (size_t)numel_of(y) * size_of(y->dtype));
  kernel->forward(inputs, data_of(y), kernel->context);
}

// With no recorded rule it is checked only in the stored way, which asks for all of its gradients.
static void kernel_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const tg_kernel *kernel = capture_of(y);
  const void *const *inputs = input_arrays(tape, y);
  void **grads = tgi_scratch(tape, y->input_count, sizeof(void *));
  if (!inputs || !grads) return;
  for (int i = 0; i < y->input_count; i++) grads[i] = tgi_ready_to_add(into[i], y->in[i]);
  kernel->backward(inputs, grad, grads, kernel->context);
}

static const operation kernel_op = {.name = "kernel",
                                    .forward = kernel_forward,
                                    .capture_size = sizeof(tg_kernel),
                                    .backward = kernel_backward,
                                    .user = &(const struct user_code){.own_type_only = true}};

static bool is_checkable(const check *c, const tg_kernel *kernel) {
  tg_tape *tape = c->tape;
  if (!kernel || !kernel->forward || !kernel->backward) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs a kernel with a forward and a backward function");
  } else if (kernel->dtype != TG_F32 && kernel->dtype != TG_F64) {
    tgi_fail(tape, TG_ERROR_DTYPE, "the kernel's type is %s; it must be f32 or f64", tg_dtype_name(kernel->dtype));
  } else if (kernel->input_count < 1 || !kernel->inputs || !kernel->input_sizes) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "nothing to check: the kernel needs at least one input, and their sizes");
  } else if (c->options.order > 1) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a kernel has only a first derivative; check its backward function as a kernel");
  } else {
    for (int i = 0; i < kernel->input_count; i++) {
      if (kernel->inputs[i] || !kernel->input_sizes[i]) continue;
      tgi_fail(tape, TG_ERROR_ARGUMENT, "input %d is null, but has %" PRId64 " elements", i, kernel->input_sizes[i]);
    }
    return !failed(tape);
  }
  return false;
}

static void check_kernel(check *c, const tg_kernel *kernel) {
  tg_tape *tape = c->tape;
  tg_tensor *inputs = tgi_working_room(tape, kernel->input_count, sizeof *inputs);
  if (!inputs) return;
  for (int i = 0; i < kernel->input_count; i++) {
    inputs[i] = tg_variable(tape, kernel->dtype, TG_DIMS(kernel->input_sizes[i]), kernel->inputs[i]);
  }
  const node *y = node_of(tape, tgi_record(tape, &kernel_op, inputs, kernel->input_count, kernel));
  subject s;
  if (y && tgi_node_subject(&s, c, y, "the kernel")) tgi_check_subject(&s);
}

tg_check_report tg_check_kernel(const tg_kernel *kernel, tg_check_options options) {
  tg_tape *tape = tg_tape_new();
  if (!tape) return (tg_check_report){.verdict = TG_CHECK_ERROR, .message = "check_kernel: out of memory"};
  check c;
  {
    ENTER(tape);
    if (tgi_begin_check(&c, tape, options) && is_checkable(&c, kernel)) check_kernel(&c, kernel);
    tgi_end_check(&c);
  }
  tg_tape_free(tape);
  return c.report;
}
