#include "ops/shape/window.h"

#include "engine/walk.h"
#include "ops/core/c_writer.h"

static void copy_out(const tg_tape *tape, tg_dtype dtype, const tensor_window *part, void *to, const void *whole,
                     bool add) {
  const void *from = element_at(whole, dtype, part->offset);
  tgi_copy_strided(tape, dtype, &part->shape, &(strided_copy){to, from, tgi_strides(&part->shape), part->strides, add});
}

static void copy_in(const tg_tape *tape, tg_dtype dtype, const tensor_window *part, void *whole, const void *from,
                    bool add) {
  void *to = element_at(whole, dtype, part->offset);
  tgi_copy_strided(tape, dtype, &part->shape, &(strided_copy){to, from, part->strides, tgi_strides(&part->shape), add});
}

// ---- Reading ----

static bool is_contiguous(const tensor_window *part) {
  const tg_dims packed = tgi_strides(&part->shape);
  for (int axis = 0; axis < packed.count; axis++) {
    if (part->shape.at[axis] != 1 && part->strides.at[axis] != packed.at[axis]) return false;
  }
  return true;
}

static void clear_window(tensor_window *part) {
  tgi_clear_unused(&part->shape);
  tgi_clear_unused(&part->strides);
}

// If x never changes, sharing it is as good as a copy.
void tgi_window_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  reading *read = capture_of(y);
  clear_window(&read->part);
  read->is_view = numel_of(x) && x->has_body && !variable_of(x) && is_contiguous(&read->part);
  if (read->is_view) {
    tgi_give_view(tape, y, x, &read->part.shape, read->part.offset);
  } else {
    tgi_give_value(tape, y, x->dtype, &read->part.shape);
  }
}

void tgi_window_forward(tg_tape *tape, node *y) {
  const reading *read = capture_of(y);
  if (!read->is_view && numel_of(y)) copy_out(tape, y->dtype, &read->part, data_of(y), data_of(y->in[0]), false);
}

void tgi_window_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const reading *read = capture_of(y);
  if (numel_of(y) < numel_of(y->in[0])) tgi_ready_to_add(into[0], y->in[0]);
  if (numel_of(y)) copy_in(tape, real_type(y->dtype), &read->part, into[0].data, grad, into[0].add);
}

tg_tensor tgi_window_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  return tgi_write_window(grad, &((const reading *)capture_of(y))->part, shape_of(y->in[input]), 0);
}

static int axis_of(const node *y) { return ((const reading *)capture_of(y))->axis; }

tg_tensor tgi_windows_together(tg_tape *tape, const node *const *ys, const tg_tensor *grads, int count) {
  return tgi_picked_together(tape, ys, grads, count, &(picker_kind){axis_of});
}

tensor_window tgi_window_read(const node *y) { return ((const reading *)capture_of(y))->part; }

OPERATION(slice_op) = {READS_WINDOW("slice"), .recorded_together = tgi_windows_together};

tg_tensor tgi_read_along(tg_tensor x, int axis, const tensor_window *part) {
  return tgi_record(x.tape, &slice_op, &x, 1, &(reading){*part, axis});
}

tg_tensor tgi_read_window(tg_tensor x, const tensor_window *part) { return tgi_read_along(x, SEVERAL_AXES, part); }

// ---- Writing ----

typedef struct {
  tensor_window part;
  tg_dims shape;
  double fill;
} padding;

static void pad_shape(tg_tape *tape, node *y) {
  padding *pad = capture_of(y);
  clear_window(&pad->part);
  tgi_clear_unused(&pad->shape);
  tgi_give_value(tape, y, y->in[0]->dtype, &pad->shape);
}

static void pad_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const padding *pad = capture_of(y);
  if (numel_of(x) < numel_of(y)) tgi_fill(data_of(y), y->dtype, numel_of(y), pad->fill);
  if (numel_of(x)) copy_in(tape, y->dtype, &pad->part, data_of(y), data_of(x), false);
}

static void pad_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const padding *pad = capture_of(y);
  if (numel_of(y->in[0])) copy_out(tape, real_type(y->dtype), &pad->part, into[0].data, grad, into[0].add);
}

static tg_tensor pad_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape, (void)input;
  return tgi_read_window(grad, &((const padding *)capture_of(y))->part);
}

static tensor_window pad_window(const node *y, int input) {
  (void)input;
  return ((const padding *)capture_of(y))->part;
}

void tgi_copy_into_window_c(c_writer *w, const node *y, const node *x, const tensor_window *part) {
  const tg_dims packed = tgi_strides(&part->shape);
  const char *element = tgi_c_text(w, "x[%s]", tgi_c_offset(w, &part->shape, &packed, 0));
  tgi_c_open_loops(w, &part->shape);
  tgi_c(w, "y[%s] = %s;\n", tgi_c_offset(w, &part->shape, &part->strides, part->offset),
        tgi_c_converted(w, element, x->dtype, y->dtype));
  tgi_c_close_loops(w, &part->shape);
}

static void pad_c(c_writer *w, const node *y) {
  const padding *pad = capture_of(y);
  C_INPUTS(w, "x");
  C_SIZES(w, {"COUNT", numel_of(y)});
  tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = %s;\n", tgi_c_literal(w, y->dtype, pad->fill));
  tgi_copy_into_window_c(w, y, y->in[0], &pad->part);
}

OPERATION(pad_op) = {.name = "pad",
                     .shape = pad_shape,
                     .forward = pad_forward,
                     .write_c = pad_c,
                     .capture_size = sizeof(padding),
                     .backward = pad_backward,
                     .recorded = pad_recorded,
                     .written_window = pad_window,
                     .types = TAKES_ANY};

tg_tensor tgi_write_window(tg_tensor x, const tensor_window *part, const tg_dims *shape, double fill) {
  return tgi_record(x.tape, &pad_op, &x, 1, &(padding){*part, *shape, fill});
}
