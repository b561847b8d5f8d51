// The registry of every operation. The linker collects it, so an operation cannot be left out.
#pragma once

#include "engine/operation.h"

// Defines an operation's descriptor and registers it:  OPERATION(softmax_op) = {.name = "softmax", ...};
#define OPERATION(descriptor)                                                                              \
  static const operation descriptor;                                                                       \
  static const operation *const descriptor##_entry __attribute__((used, retain, section("tg_registry"))) = \
      &(descriptor);                                                                                       \
  static const operation descriptor

// The order is the linker's.
int tgi_operation_count(void);
const operation *tgi_operation_at(int index);
// Null if there is none.
const operation *tgi_find_operation(const char *name);
