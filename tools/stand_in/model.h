// What clang-tidy reads in place of the header that tg_export_c writes, for the programs that are built with one.
#pragma once

#include <stdint.h>

#define model_INPUT0_COUNT 784
#define model_OUTPUT0_COUNT 10
#define model_CONSTANT_BYTES 0

typedef struct {
  float learning_rate;
} model_state;

void model_init(model_state *state);
int model_run(model_state *state, ...);
