// Exports a program, compiles it strictly, and runs it in this process. Under the sanitizers it is built with them.
#pragma once

#include "tests/support/expect.h"

enum { BAD_INDEX = 1, BAD_VALUE, NOT_FINITE };

typedef struct {
  void *library;
  int input_count, output_count;
} exported;

// `code` is more C, which sees the export `model` and its `state`. The files are model.h and model.c in the scratch
// folder. The state has been through model_init.
exported build_export(tg_program *program, const tg_tensor *inputs, int input_count, int output_count,
                      const char *code);
void close_export(const exported *x);

// Gives `outputs` the shapes and types of `like`, and returns what model_run does.
int run_export(const exported *x, const tg_tensor *inputs, const tg_tensor *like, tg_tensor *outputs);
// Calls a function of that code, which takes nothing and returns a double.
double call_export(const exported *x, const char *function);

// Runs a shell command in the scratch folder, and returns whether it succeeded.
bool succeeds(const char *command);
bool file_has(const char *name, const char *text);
