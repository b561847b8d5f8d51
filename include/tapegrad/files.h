// Files: models as safetensors, and arrays as NPY and IDX.
//
// A file that is missing, damaged or past a limit is TG_ERROR_FILE, with its path and the cause in the message. A null
// path is TG_ERROR_ARGUMENT. Only regular files are read, not pipes. What a reader returns is a constant on the tape.
#pragma once

#include "tapegrad/csv.h"
#include "tapegrad/engine.h"
#include "tapegrad/optimizers.h"

TG_BEGIN_DECLARATIONS

// ---- Models ----

// Writes every tg_param and tg_state on the tape, under each of its names, as safetensors. `path` is replaced all at
// once: after a full disk, a kill or a power cut it is the old file or the new one, whole. On a tape that has an error
// already, it saves all the same, returns its own status, and leaves that error in place. A tape with nothing to save,
// or a name that is not UTF-8, is TG_ERROR_ARGUMENT.
tg_status tg_save(tg_tape *tape, const char *path);

typedef struct {
  bool allow_missing;  // a parameter or state that the file lacks keeps its value
  bool allow_extra;    // a tensor in the file that the tape lacks is passed over
  // The file's names stand for the tape's under this prefix: "fc.bias" for "teacher.fc.bias" if it is "teacher".
  // The rest of the tape is left alone.
  const char *prefix;
} tg_load_options;
// Overwrites each tg_param and tg_state with the tensor of that name in a safetensors file, all or nothing. A missing
// or extra name is TG_ERROR_FILE, as is a file that matches no name at all, and another shape TG_ERROR_SHAPE. Float
// types convert, and so do integer types; one for the other, or a value out of range, is TG_ERROR_DTYPE. Any one of
// tied names will do, and two with different values are TG_ERROR_FILE. It also reads the model in tg_save_training's
// files.
tg_status tg_load(tg_tape *tape, const char *path, tg_load_options options);

// tg_save, with the settings and state of `count` optimisers and the tape's random counter, to resume bit for bit.
// Gradients that wait for tg_step are saved too, unless the tape has an error. Put any counter of yours in a tg_state.
tg_status tg_save_training(tg_tape *tape, tg_optimizer *const *optimizers, int count, const char *path);
// Restores all of that, or nothing. The optimisers must be of the same kinds, in the same order, over the same
// parameters; anything else, or a file from tg_save, is TG_ERROR_FILE. The file's settings replace theirs.
tg_status tg_load_training(tg_tape *tape, tg_optimizer *const *optimizers, int count, const char *path);

// ---- Arrays. Other integer types widen: i16 and u16 to i32, u32 to i64, and u64 to i64 if its values fit. ----

// The tensor called `name` in a safetensors file, with its own shape and type.
tg_tensor tg_read_safetensors(tg_tape *tape, const char *path, const char *name);
// The array in an IDX file (the format of MNIST), plain or gzipped, with its own shape and type.
tg_tensor tg_read_idx(tg_tape *tape, const char *path);
// The array in a NumPy .npy file, plain or gzipped, in either byte order and in C or Fortran order.
tg_tensor tg_read_npy(tg_tape *tape, const char *path);
// Writes x as a .npy file, in the way that tg_save does. NumPy has no bf16, so that is written as f32.
tg_status tg_write_npy(tg_tensor x, const char *path);

TG_END_DECLARATIONS
