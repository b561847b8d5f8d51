#include <stdlib.h>
#include <string.h>

#include "engine/dtype.h"
#include "engine/shape.h"
#include "engine/support/writer.h"
#include "train/io/safetensors.h"

enum { WIDEST_ELEMENT = 8 };

struct safetensors_writer {
  tg_tape *tape;
  json_t *header, *metadata;
  writer *out;          // null while the header is being built
  size_t element_size;  // of the tensors that this pass takes
  json_int_t offset;
};

static void check_memory(tg_tape *tape, bool succeeded) {
  if (!succeeded) tgi_fail(tape, TG_ERROR_MEMORY, "out of memory for a safetensors header");
}

void tgi_add_metadata(safetensors_writer *file, const char *key, const char *value) {
  if (failed(file->tape) || json_object_get(file->metadata, key)) return;
  check_memory(file->tape, json_object_set_new(file->metadata, key, json_string(value)) == 0);
}

static bool check_name(tg_tape *tape, const char *name) {
  json_error_t error = {0};
  json_t *text = json_pack_ex(&error, 0, "s", name);
  if (!text && json_error_code(&error) == json_error_invalid_utf8) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name \"%s\" is not UTF-8, which safetensors needs", SHOWN(name));
  }
  check_memory(tape, text != NULL);
  json_decref(text);
  return !failed(tape);
}

static json_t *list_of(const int64_t *numbers, int count) {
  json_t *list = json_array();
  for (int i = 0; list && i < count; i++) {
    if (json_array_append_new(list, json_integer(numbers[i])) == 0) continue;
    json_decref(list);
    return NULL;
  }
  return list;
}

void tgi_add_tensor(safetensors_writer *file, const char *name, tg_dtype dtype, const tg_dims *shape,
                    const void *data) {
  if (failed(file->tape) || size_of(dtype) != file->element_size) return;
  const int64_t bytes = tgi_span(shape, 0, shape->count) * (int64_t)size_of(dtype);
  if (file->out) {
    tgi_write_bytes(file->out, data, (size_t)bytes);
    return;
  }
  if (!check_name(file->tape, name)) return;
  const int64_t offsets[] = {file->offset, file->offset + bytes};
  file->offset += bytes;
  json_t *entry = json_object();
  check_memory(file->tape,
               json_object_set_new(file->header, name, entry) == 0 &&
                   json_object_set_new(entry, "dtype", json_string(tgi_stored_types[dtype].safetensors)) == 0 &&
                   json_object_set_new(entry, "shape", list_of(shape->at, shape->count)) == 0 &&
                   json_object_set_new(entry, "data_offsets", list_of(offsets, 2)) == 0);
}

// Widest first, so that each tensor is aligned for a reader that maps the file.
static void list_all(safetensors_writer *file, void (*list)(safetensors_writer *, const void *), const void *what) {
  for (file->element_size = WIDEST_ELEMENT; file->element_size && !failed(file->tape); file->element_size /= 2) {
    list(file, what);
  }
}

static void write_header(writer *out, const json_t *header) {
  const size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
  const uint64_t padded = (uint64_t)ceil_div((int64_t)length, WIDEST_ELEMENT) * WIDEST_ELEMENT;
  if (padded > LARGEST_JSON_HEADER) {
    tgi_fail(out->tape, TG_ERROR_FILE, "%.400s: its header would be %zu bytes long; the limit is %d", out->path, length,
             LARGEST_JSON_HEADER);
    return;
  }
  char *text = length ? malloc(padded) : NULL;
  if (text) memset(text, ' ', padded);
  check_memory(out->tape, text && json_dumpb(header, text, length, JSON_COMPACT) == length);
  tgi_write_bytes(out, &padded, sizeof padded);
  tgi_write_bytes(out, text, padded);
  free(text);
}

void tgi_write_safetensors(tg_tape *tape, const char *path, const char *version,
                           void (*list)(safetensors_writer *file, const void *what), const void *what) {
  safetensors_writer file = {.tape = tape, .header = json_object(), .metadata = json_object()};
  check_memory(tape, json_object_set_new(file.header, METADATA_KEY, file.metadata) == 0);
  tgi_add_metadata(&file, "format", "pt");  // PyTorch's layouts. Some loaders refuse metadata that lacks this.
  tgi_add_metadata(&file, VERSION_KEY, version);
  list_all(&file, list, what);

  writer out;
  tgi_begin_file(&out, tape, path);
  if (!failed(tape)) write_header(&out, file.header);
  file.out = &out;
  list_all(&file, list, what);
  tgi_finish_file(&out);
  json_decref(file.header);
}
