// A kernel is checked as one operation on a tape of its own.
#include <inttypes.h>

#include "grad/check/conduct.h"
#include "grad/check/search.h"
#include "grad/replay.h"

static harness *harness_of(const node *y) { return *(harness **)capture_of(y); }

static const void **input_arrays(tg_tape *tape, const node *y) {
  const void **arrays = tgi_scratch(tape, y->input_count, sizeof(void *));
  for (int i = 0; arrays && i < y->input_count; i++) arrays[i] = data_of(y->in[i]);
  return arrays;
}

static void kernel_shape(tg_tape *tape, node *y) {
  tgi_give_value(tape, y, y->in[0]->dtype, &TG_DIMS(harness_of(y)->kernel->output_size));
}

static void kernel_forward(tg_tape *tape, node *y) {
  harness *h = harness_of(y);
  const void **inputs = input_arrays(tape, y);
  if (!inputs) return;
  tgi_kernel_forward(h, inputs);
  tgi_convert(data_of(y), y->dtype, h->output.data, y->dtype, numel_of(y));
}

// Other calls have come between, so forward runs again, to save whatever backward reads. With no recorded rule a kernel
// is checked only in the stored way.
static void kernel_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  harness *h = harness_of(y);
  const void **inputs = input_arrays(tape, y);
  void *upstream = tgi_scratch(tape, numel_of(y), size_of(y->dtype));
  if (!inputs || !upstream) return;
  tgi_convert(upstream, y->dtype, grad, real_type(y->dtype), numel_of(y));
  tgi_kernel_forward(h, inputs);
  tgi_kernel_backward(h, upstream, NULL);
  for (int i = 0; i < y->input_count; i++) {
    if (into[i].data) tgi_convert(into[i].data, real_type(y->dtype), h->grads[i].data, y->dtype, h->grads[i].count);
  }
}

static void reference_forward(tg_tape *tape, node *y) {
  const tg_kernel *kernel = harness_of(y)->kernel;
  const double **inputs = tgi_scratch(tape, y->input_count, sizeof *inputs);
  if (!inputs) return;
  for (int i = 0; i < y->input_count; i++) inputs[i] = data_of(y->in[i]);
  tgi_fill(data_of(y), TG_F64, numel_of(y), 0);
  kernel->reference(inputs, data_of(y), kernel->context);
}

static const operation kernel_op = {.name = "kernel",
                                    .capture_size = sizeof(harness *),
                                    .shape = kernel_shape,
                                    .forward = kernel_forward,
                                    .backward = kernel_backward,
                                    .reads = ALL_INPUTS,
                                    .user = &(const struct user_code){.own_type_only = true}};
static const operation reference_op = {
    .name = "reference", .capture_size = sizeof(harness *), .shape = kernel_shape, .forward = reference_forward};

static bool is_checkable(const check *c, const tg_kernel *kernel) {
  tg_tape *tape = c->tape;
  int64_t outputs;
  if (!kernel || !kernel->forward || !kernel->backward) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs a kernel with a forward and a backward function");
  } else if (!is_dtype(kernel->dtype) || !is_float(kernel->dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "the kernel's type is %s; it must be f16, bf16, f32 or f64",
             tg_dtype_name(kernel->dtype));
  } else if (kernel->input_count < 1 || !kernel->inputs || (!kernel->input_sizes && !kernel->input_shapes)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "nothing to check: the kernel needs at least one input, and their sizes");
  } else if (c->options.order > 1) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a kernel has only a first derivative; check its backward function as a kernel");
  } else if (kernel->input_count < 64 && kernel->constant_inputs >> kernel->input_count) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "constant_inputs has a bit set beyond the %d inputs", kernel->input_count);
  } else {
    return tgi_check_shape(tape, &TG_DIMS(kernel->output_size), &outputs);
  }
  return false;
}

static tg_dims shape_of_input(const tg_kernel *kernel, int i) {
  return kernel->input_shapes ? kernel->input_shapes[i] : TG_DIMS(kernel->input_sizes[i]);
}

static bool count_elements(tg_tape *tape, const tg_kernel *kernel, int64_t *sizes) {
  for (int i = 0; i < kernel->input_count && !failed(tape); i++) {
    const tg_dims shape = shape_of_input(kernel, i);
    if (!tgi_check_shape(tape, &shape, &sizes[i])) break;
    if (kernel->input_sizes && kernel->input_sizes[i] != sizes[i]) {
      tgi_fail(tape, TG_ERROR_SHAPE, "input %d has %" PRId64 " elements, but the shape %s", i, kernel->input_sizes[i],
               SHAPE_TEXT(&shape));
    } else if (!kernel->inputs[i] && sizes[i]) {
      tgi_fail(tape, TG_ERROR_ARGUMENT, "input %d is null, but has %" PRId64 " elements", i, sizes[i]);
    }
  }
  return !failed(tape);
}

static void check_kernel(check *c, const tg_kernel *kernel) {
  tg_tape *tape = c->tape;
  const int count = kernel->input_count;
  int64_t *sizes = tgi_working_room(tape, count, sizeof *sizes);
  bool *is_erratic = tgi_working_room(tape, count, sizeof *is_erratic);
  tg_tensor *inputs = tgi_working_room(tape, count, sizeof *inputs);
  harness h;
  if (failed(tape) || !count_elements(tape, kernel, sizes) || !tgi_start_harness(&h, c, kernel, sizes)) return;
  if (!tgi_check_conduct(&h, is_erratic)) return;
  for (int i = 0; i < count; i++) {
    const bool is_tried = has_gradient(kernel, i) && !is_erratic[i];
    inputs[i] =
        (is_tried ? tg_variable : tg_constant)(tape, kernel->dtype, shape_of_input(kernel, i), kernel->inputs[i]);
  }
  const node *y = node_of(tape, tgi_record(tape, &kernel_op, inputs, count, &(harness *){&h}));
  subject s;
  if (!y || !y->needs_grad || !tgi_node_subject(&s, c, y, kernel->reference ? &reference_op : NULL)) return;
  s.name = "the kernel";
  s.input_names = kernel->input_names;
  if (!kernel->reference || tgi_check_reference(&h, &s)) tgi_check_subject(&s, NULL);
}

static void free_tape(tg_tape *const *tape) { tg_tape_free(*tape); }

tg_check_report tg_check_kernel(const tg_kernel *kernel, tg_check_options options) {
  AT_EXIT(free_tape) tg_tape *tape = tg_tape_new();
  if (!tape) return (tg_check_report){.verdict = TG_CHECK_ERROR, .message = "check_kernel: out of memory"};
  ENTER(tape);
  NEW_CHECK(c);
  if (tgi_begin_check(&c, tape, options) && is_checkable(&c, kernel)) check_kernel(&c, kernel);
  return tgi_end_check(&c);
}
