// Calls a user's kernel on buffers of its own with guards around them, and reports any write that does not belong.
#pragma once

#include "grad/check/subject.h"

typedef struct {
  char *data;
  int64_t count;
  const void *contents;  // what it was given, if it may only be read
  bool is_reported;
} guarded;

typedef struct {
  const tg_kernel *kernel;
  check *check;
  guarded *inputs, *grads;  // [input_count]
  guarded output, upstream;
  void **input_list, **grad_list;  // as the kernel takes them
  char *read_guard, *write_guard;
} harness;

// False, with the tape failed, if there is no room.
bool tgi_start_harness(harness *h, check *c, const tg_kernel *kernel, const int64_t *sizes);
// What lies around the inputs and the upstream gradient from now on.
void tgi_set_read_guard(harness *h, double value);

// The buffers keep their addresses, and what the last call left in them.
void tgi_kernel_forward(harness *h, const void *const *inputs);
// To follow tgi_kernel_forward. The gradients start as zeros, or as `earlier` has them.
void tgi_kernel_backward(harness *h, const void *upstream, void *const *earlier);

static inline bool has_gradient(const tg_kernel *kernel, int i) {
  return i >= 64 || !(kernel->constant_inputs >> i & 1);
}

// A failed report whose message names the kernel and, unless it is negative, the input.
tg_check_report tgi_kernel_fault(const harness *h, int input);
// Makes element k of an input, or of the output for a negative one, the report's, and adds it to the message.
void tgi_say_place(const harness *h, tg_check_report *r, int input, int64_t k);
