// Programs: a function is recorded once, and then run fused, in planned memory.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// A function and its plans. Its errors go to its tape. Calls on a null program, or on one whose tape was freed, fail.
typedef struct tg_program tg_program;

// Anything from one formula to a whole training step, tg_backward and tg_step included. An output starts as TG_NONE.
//
// It is traced, not run: most calls of tg_run do not call it. So whatever changes from one run to the next must be an
// input, a variable or a state, and numbers that it takes from `context` stay as they were when it was traced.
// It may not read the elements of a tensor that depends on an input, a variable or a random draw. It may not make
// parameters, states or optimisers, use files, or read or set the learning rate, the seed or what is frozen.
// Each is TG_ERROR_ARGUMENT. tg_clip_grad_norm works in it, but returns NaN.
typedef void (*tg_procedure)(const tg_tensor *inputs, tg_tensor *outputs, void *context);

// Does not call f yet. Null on failure: TG_ERROR_ARGUMENT for a null f or a negative count. Free it with
// tg_program_free.
tg_program *tg_compile(tg_tape *tape, tg_procedure f, int input_count, int output_count, void *context);

// Does what calling f would, to rounding, and then keeping only its outputs, as constants. On error they are invalid.
// The two lists may overlap, and an input may be TG_NONE.
//
// For inputs of new shapes or types, or after freezing or recording has changed, it first makes a plan; the latest 8
// are kept. It traces f twice for that, and if f records something else the second time, that is TG_ERROR_ARGUMENT. A
// tensor or an optimiser that f found by itself, and that is gone, is TG_ERROR_STALE.
tg_status tg_run(tg_program *program, const tg_tensor *inputs, tg_tensor *outputs);

// Lists the latest plan: its passes, what each fuses, and its memory. TG_ERROR_ARGUMENT before the first run.
tg_status tg_print_program(const tg_program *program, FILE *out);

// Writes FOLDER/NAME.h and FOLDER/NAME.c, which do what tg_run does for inputs of these shapes and types, in C99 that
// needs no library but libm. It makes the folder if there is none, and leaves the tape as it was.
//
//   typedef struct { ... } NAME_state;  // all that changes, scratch included
//   void NAME_init(NAME_state *state);  // as things stood at the export
//   int NAME_run(NAME_state *state, const float *input0, const int64_t *input1, float *output0);  // 0 for success
//
// NAME_run has one pointer for each input and then each output, of that tensor's type. See docs/exporting.md.
// TG_ERROR_ARGUMENT for a name that is no C identifier, or an operation that has no C, which is named with its line.
// TG_ERROR_FILE if a file cannot be written; neither is then replaced.
tg_status tg_export_c(tg_program *program, const tg_tensor *inputs, const char *folder, const char *name);

// May come before or after tg_tape_free.
void tg_program_free(tg_program *program);

TG_END_DECLARATIONS
