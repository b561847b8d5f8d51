// The safetensors format: the length of a header as a u64, the header as JSON, and the elements of each tensor.
// The header maps each name to {"dtype", "shape", "data_offsets"}, and "__metadata__" to a map of strings.
// A function that returns false or null has failed the tape, unless it says otherwise.
#pragma once

#include <jansson.h>

#include "train/io/stored_array.h"

#define METADATA_KEY "__metadata__"

// Files that tapegrad writes say which version of its conventions they follow. Other programs' files do not.
#define VERSION_KEY "tapegrad.format"
// A file has the oldest version that describes it, so that older releases read all that they can.
#define MODEL_VERSION "1"
#define TRAINING_VERSION "2"

// Jansson takes its memory from malloc, so this is what bounds it. It is room for some 70,000 tensors.
enum { LARGEST_JSON_HEADER = 8 << 20 };

// ---- Reading ----

typedef struct {
  reader in;
  json_t *tensors;   // the header without its metadata
  json_t *metadata;  // or null
  int64_t data_start;
} safetensors_reader;

// Reads the header, and checks it against the file. Whatever it returns, the file must be closed.
bool tgi_open_safetensors(safetensors_reader *file, tg_tape *tape, const char *path);
void tgi_close_safetensors(safetensors_reader *file);

// Null, without failing, if there is no such key.
const char *tgi_metadata(const safetensors_reader *file, const char *key);

// The name that a tensor is stored under. Of tied weights, safetensors.torch.save_model stores one, and maps the
// others' names to it in the metadata.
const char *tgi_stored_name(const safetensors_reader *file, const char *name);

// Reads a tensor into a new constant. Null, without failing, if it is not there.
node *tgi_read_tensor(safetensors_reader *file, const char *name);

// ---- Writing. None of it takes the tape's memory, so a run that has reached its limit can still be saved. ----

typedef struct safetensors_writer safetensors_writer;

// Replaces `path`. `list` is called several times, and makes the same calls to the two functions below each time.
void tgi_write_safetensors(tg_tape *tape, const char *path, const char *version,
                           void (*list)(safetensors_writer *file, const void *what), const void *what);
void tgi_add_metadata(safetensors_writer *file, const char *key, const char *value);
void tgi_add_tensor(safetensors_writer *file, const char *name, tg_dtype dtype, const tg_dims *shape, const void *data);
