#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/shape.h"
#include "tapegrad/files.h"
#include "train/io/json.h"
#include "train/io/safetensors.h"

// Bytes [begin, end) of the data that follows the header.
typedef struct {
  int64_t begin, end;
  const char *name;
} extent;

// ---- One entry of the header ----

static bool is_size(const json_t *value) { return json_is_integer(value) && json_integer_value(value) >= 0; }

static bool is_list_of_sizes(const json_t *list) {
  for (size_t i = 0; i < json_array_size(list); i++) {
    if (!is_size(json_array_get(list, i))) return false;
  }
  return json_is_array(list);
}

static const char *type_name(const json_t *entry) { return json_string_value(json_object_get(entry, "dtype")); }
static const json_t *sizes_of(const json_t *entry) { return json_object_get(entry, "shape"); }

static extent extent_of(const char *name, const json_t *entry) {
  const json_t *offsets = json_object_get(entry, "data_offsets");
  return (extent){json_integer_value(json_array_get(offsets, 0)), json_integer_value(json_array_get(offsets, 1)), name};
}

// Null for a tensor that the format allows but a tape cannot hold, such as an 8-bit float or one of rank 9.
static const stored_type *describe(const json_t *entry, tg_dims *shape) {
  const json_t *sizes = sizes_of(entry);
  if (json_array_size(sizes) > TG_MAX_RANK) return NULL;
  *shape = (tg_dims){.count = (int)json_array_size(sizes)};
  for (int i = 0; i < shape->count; i++) shape->at[i] = json_integer_value(json_array_get(sizes, i));
  for (const stored_type *type = tgi_stored_types; type < tgi_stored_types + STORED_TYPES; type++) {
    if (strcmp(type->safetensors, type_name(entry)) == 0) return type;
  }
  return NULL;
}

static bool check_entry(const reader *in, const char *name, const json_t *entry) {
  const json_t *offsets = json_object_get(entry, "data_offsets");
  const extent place = extent_of(name, entry);
  if (!type_name(entry) || !is_list_of_sizes(sizes_of(entry)) || !is_list_of_sizes(offsets) ||
      json_array_size(offsets) != 2 || place.end < place.begin) {
    return tgi_refuse_file(in, "the header's \"%s\" lacks a valid dtype, shape or data_offsets", SHOWN(name));
  }
  tg_dims shape;
  int64_t count = 0;
  const stored_type *type = describe(entry, &shape);
  if (!type) return true;
  if (!tgi_count_stored(in, &shape, &count)) return false;
  if (count * type->bytes == place.end - place.begin) return true;
  return tgi_refuse_file(in, "\"%s\" is %s %s, which takes %" PRId64 " bytes, but its data_offsets span %" PRId64,
                         SHOWN(name), type->safetensors, SHAPE_TEXT(&shape), count * type->bytes,
                         place.end - place.begin);
}

// ---- The whole header ----

static int compare_extents(const void *first, const void *second) {
  const extent *a = first, *b = second;
  if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
  return (a->end > b->end) - (a->end < b->end);
}

// The tensors must cover the rest of the file exactly.
static bool check_coverage(reader *in, extent *places, size_t count) {
  qsort(places, count, sizeof *places, compare_extents);
  int64_t covered = 0;
  for (size_t i = 0; i < count; covered = places[i++].end) {
    if (places[i].begin == covered) continue;
    return tgi_refuse_file(
        in, "the data of \"%s\" %s", SHOWN(places[i].name),
        places[i].begin < covered ? "overlaps another tensor's" : "follows a hole, such as a duplicate name leaves");
  }
  if (!tgi_check_room(in, (uint64_t)covered, "the data")) return false;
  in->position += covered;
  return tgi_check_end(in);
}

static bool check_tensors(safetensors_reader *file) {
  extent *places = tgi_pool_take(file->in.tape, (int64_t)json_object_size(file->tensors), sizeof *places);
  if (!places) return false;
  size_t count = 0;
  const char *name;
  json_t *entry;
  json_object_foreach(file->tensors, name, entry) {
    if (!check_entry(&file->in, name, entry)) break;
    places[count++] = extent_of(name, entry);
  }
  const bool valid = !failed(file->in.tape) && check_coverage(&file->in, places, count);
  tgi_pool_give(file->in.tape, places);
  return valid;
}

static bool take_metadata(safetensors_reader *file) {
  file->metadata = json_incref(json_object_get(file->tensors, METADATA_KEY));
  json_object_del(file->tensors, METADATA_KEY);
  bool all_strings = !file->metadata || json_is_null(file->metadata) || json_is_object(file->metadata);
  const char *key;
  json_t *value;
  json_object_foreach(file->metadata, key, value) all_strings &= json_is_string(value);
  if (!all_strings) return tgi_refuse_file(&file->in, "the header's " METADATA_KEY " is not a map of strings");
  const char *version = tgi_metadata(file, VERSION_KEY);
  if (!version || strcmp(version, MODEL_VERSION) == 0 || strcmp(version, TRAINING_VERSION) == 0) return true;
  return tgi_refuse_file(
      &file->in, "it has tapegrad's format version %s, and this library reads up to " TRAINING_VERSION "; upgrade it",
      SHOWN(version));
}

static json_t *read_header(reader *in) {
  struct {
    uint64_t length;
    char first;
  } start = {0};
  if (!tgi_read_exactly(in, &start, sizeof start.length + 1, "the start of a safetensors header")) return NULL;
  in->position = sizeof start.length;
  const bool opens = start.first && strchr("{ \t\r\n", start.first);
  if (!opens || start.length > (uint64_t)in->size) tgi_check_kind(in, "a safetensors file");
  if (!opens) tgi_refuse_file(in, "not a safetensors file: it does not start with a length and a JSON header");
  if (!tgi_check_room(in, start.length, "the header")) return NULL;
  if (start.length > LARGEST_JSON_HEADER) {
    tgi_refuse_file(in, "its header is %" PRIu64 " bytes long; the limit is %d", start.length, LARGEST_JSON_HEADER);
    return NULL;
  }
  char *text = tgi_allocate(in->tape, start.length);
  json_t *header = NULL;
  if (text && tgi_read_exactly(in, text, start.length, "the header")) header = tgi_parse_json(in, text, start.length);
  tgi_release(in->tape, text, start.length);
  if (!header || json_is_object(header)) return header;
  json_decref(header);
  tgi_refuse_file(in, "not a safetensors file: its header is not a JSON object");
  return NULL;
}

// ---- The file ----

bool tgi_open_safetensors(safetensors_reader *file, tg_tape *tape, const char *path) {
  *file = (safetensors_reader){0};
  if (!tgi_open_reader(&file->in, tape, path, false)) return false;
  file->tensors = read_header(&file->in);
  file->data_start = file->in.position;
  return file->tensors && take_metadata(file) && check_tensors(file);
}

void tgi_close_safetensors(safetensors_reader *file) {
  json_decref(file->tensors);
  json_decref(file->metadata);
  tgi_close_reader(&file->in);
}

const char *tgi_metadata(const safetensors_reader *file, const char *key) {
  return json_string_value(json_object_get(file->metadata, key));
}

const char *tgi_stored_name(const safetensors_reader *file, const char *name) {
  const char *other = json_object_get(file->tensors, name) ? NULL : tgi_metadata(file, name);
  return other ? other : name;
}

node *tgi_read_tensor(safetensors_reader *file, const char *name) {
  name = tgi_stored_name(file, name);
  const json_t *entry = json_object_get(file->tensors, name);
  if (!entry) return NULL;
  tg_dims shape;
  const stored_type *type = describe(entry, &shape);
  if (!type) {
    tgi_refuse_file(&file->in, "\"%s\" is %s of rank %zu, which a tensor cannot hold; convert it before saving",
                    SHOWN(name), SHOWN(type_name(entry)), json_array_size(sizes_of(entry)));
    return NULL;
  }
  file->in.position = file->data_start + extent_of(name, entry).begin;
  return tgi_read_array(&file->in, type, false, &shape);
}

tg_tensor tg_read_safetensors(tg_tape *tape, const char *path, const char *name) {
  ENTER_UNTRACED(tape);
  if (!name) return tgi_fail(tape, TG_ERROR_ARGUMENT, "the name is null");
  if (failed(tape)) return invalid(tape);
  const uint32_t before = tape->count;
  safetensors_reader file;
  const node *array = tgi_open_safetensors(&file, tape, path) ? tgi_read_tensor(&file, name) : NULL;
  if (!array && !failed(tape)) tgi_refuse_file(&file.in, "it has no tensor \"%s\"", SHOWN(name));
  tgi_close_safetensors(&file);
  return tgi_result_of_reading(tape, array, before);
}
