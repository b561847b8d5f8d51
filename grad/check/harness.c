#include "grad/check/harness.h"

#include <inttypes.h>

enum { GUARD_BYTES = 1024 };

static size_t bytes_of(const harness *h, const guarded *g) { return (size_t)g->count * size_of(h->kernel->dtype); }

static void lay_guards(const harness *h, const guarded *g, const char *guard) {
  if (!g->data) return;  // there was no room
  memcpy(g->data - GUARD_BYTES, guard, GUARD_BYTES);
  memcpy(g->data + bytes_of(h, g), guard, GUARD_BYTES);
}

static guarded new_buffer(const harness *h, int64_t count) {
  const size_t size = size_of(h->kernel->dtype);
  char *room = tgi_working_room(h->check->tape, count + 2 * (int64_t)(GUARD_BYTES / size), size);
  const guarded g = {room ? room + GUARD_BYTES : NULL, count};
  lay_guards(h, &g, h->write_guard);
  return g;
}

void tgi_set_read_guard(harness *h, double value) {
  tgi_fill(h->read_guard, h->kernel->dtype, (int64_t)(GUARD_BYTES / size_of(h->kernel->dtype)), value);
  for (int i = 0; i < h->kernel->input_count; i++) lay_guards(h, &h->inputs[i], h->read_guard);
  lay_guards(h, &h->upstream, h->read_guard);
}

bool tgi_start_harness(harness *h, check *c, const tg_kernel *kernel, const int64_t *sizes) {
  const int count = kernel->input_count;
  *h = (harness){kernel, c};
  h->inputs = tgi_working_room(c->tape, count, sizeof(guarded));
  h->grads = tgi_working_room(c->tape, count, sizeof(guarded));
  h->input_list = tgi_working_room(c->tape, count, sizeof(void *));
  h->grad_list = tgi_working_room(c->tape, count, sizeof(void *));
  h->read_guard = tgi_working_room(c->tape, GUARD_BYTES, 1);
  h->write_guard = tgi_working_room(c->tape, GUARD_BYTES, 1);
  if (failed(c->tape)) return false;
  // Adding to -0 changes it, however little is added, and so does storing 0.
  tgi_fill(h->write_guard, kernel->dtype, (int64_t)(GUARD_BYTES / size_of(kernel->dtype)), -0.0);
  for (int i = 0; i < count; i++) {
    h->inputs[i] = new_buffer(h, sizes[i]);
    h->grads[i] = new_buffer(h, sizes[i]);
    h->input_list[i] = h->inputs[i].data;
    h->grad_list[i] = h->grads[i].data;
  }
  h->output = new_buffer(h, kernel->output_size);
  h->upstream = new_buffer(h, kernel->output_size);
  if (!failed(c->tape)) tgi_set_read_guard(h, 0.71875);
  return !failed(c->tape);
}

static const char *name_of(const harness *h, int input) {
  return input < 0 || !h->kernel->input_names ? NULL : h->kernel->input_names[input];
}

tg_check_report tgi_kernel_fault(const harness *h, int input) {
  tg_check_report r = {TG_CHECK_FAILED, "kernel", input, 1, .message = "the kernel"};
  if (input >= 0) APPEND(r.message, ", input %d", input);
  if (name_of(h, input)) APPEND(r.message, " (%.60s)", name_of(h, input));
  APPEND(r.message, ": ");
  return r;
}

void tgi_say_place(const harness *h, tg_check_report *r, int input, int64_t k) {
  const bool has_shape = input >= 0 && h->kernel->input_shapes;
  r->position = has_shape ? tgi_position(&h->kernel->input_shapes[input], k) : TG_DIMS(k);
  APPEND(r->message, " at %.60s%s", name_of(h, input) ? name_of(h, input) : "", SHAPE_TEXT(&r->position));
}

// The first element, of `size` bytes, in which two arrays differ. -1 if there is none.
static int64_t first_change(const char *a, const char *b, size_t bytes, size_t size) {
  if (!bytes || memcmp(a, b, bytes) == 0) return -1;
  size_t at = 0;
  while (a[at] == b[at]) at++;
  return (int64_t)(at / size);
}

// Reports the first stray write in or around a buffer, and mends its guards.
static void inspect(harness *h, guarded *g, const char *guard, int input, const char *function, const char *what) {
  const size_t size = size_of(h->kernel->dtype);
  const int64_t before = first_change(g->data - GUARD_BYTES, guard, GUARD_BYTES, size);
  const int64_t after = first_change(g->data + bytes_of(h, g), guard, GUARD_BYTES, size);
  if (before >= 0 || after >= 0) lay_guards(h, g, guard);
  if (g->is_reported) return;
  const int64_t inside = g->contents ? first_change(g->data, g->contents, bytes_of(h, g), size) : -1;
  if (before < 0 && after < 0 && inside < 0) return;
  g->is_reported = true;
  tg_check_report r = tgi_kernel_fault(h, input);
  r.failed = 1;
  if (inside >= 0) {
    APPEND(r.message, "%s writes to %s, which it may only read, first", function, what);
    tgi_say_place(h, &r, input, inside);
  } else {
    r.position = TG_DIMS(after >= 0 ? g->count + after : before - (int64_t)(GUARD_BYTES / size));
    APPEND(r.message, "%s writes outside %s, %s, at flat index %" PRId64 " of %" PRId64, function, what,
           after >= 0 ? "past the end" : "before the start", r.position.at[0], g->count);
  }
  tgi_add_findings(h->check, &r);
}

static void inspect_all(harness *h, const char *function) {
  for (int i = 0; i < h->kernel->input_count; i++) {
    inspect(h, &h->inputs[i], h->read_guard, i, function, "this input");
    inspect(h, &h->grads[i], h->write_guard, i, function, "its gradient");
  }
  inspect(h, &h->output, h->write_guard, -1, function, "the output");
  inspect(h, &h->upstream, h->read_guard, -1, function, "the upstream gradient");
}

static void fill(const harness *h, const guarded *g, const void *contents) {
  if (contents) memcpy(g->data, contents, bytes_of(h, g));
  if (!contents) memset(g->data, 0, bytes_of(h, g));
}

void tgi_kernel_forward(harness *h, const void *const *inputs) {
  for (int i = 0; i < h->kernel->input_count; i++) fill(h, &h->inputs[i], h->inputs[i].contents = inputs[i]);
  fill(h, &h->output, NULL);
  h->upstream.contents = NULL;
  h->kernel->forward((const void *const *)h->input_list, h->output.data, h->kernel->context);
  inspect_all(h, "forward");
}

void tgi_kernel_backward(harness *h, const void *upstream, void *const *earlier) {
  for (int i = 0; i < h->kernel->input_count; i++) fill(h, &h->grads[i], earlier ? earlier[i] : NULL);
  fill(h, &h->upstream, h->upstream.contents = upstream);
  h->kernel->backward((const void *const *)h->input_list, h->upstream.data, h->grad_list, h->kernel->context);
  inspect_all(h, "backward");
}
