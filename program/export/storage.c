// Where each buffer is in exported C: in a member of the state, in its scratch, in a constant, or in an input.
#include <inttypes.h>
#include <string.h>

#include "engine/random.h"
#include "engine/variable.h"
#include "program/export/export.h"

static named_array *append(exporter *e, array_list *list, named_array array) {
  named_array *made = tgi_c_take(&e->module, sizeof *made);
  if (!made) return NULL;
  *made = array;
  *(list->last ? &list->last->next : &list->first) = made;
  return list->last = made;
}

static bool is_repeated(const void *data, size_t bytes, size_t size) {
  return bytes <= size || memcmp(data, (const char *)data + size, bytes - size) == 0;
}

static bool is_zeros(const buffer *b) {
  return !b->data || !b->bytes || (!*(char *)b->data && is_repeated(b->data, b->bytes, 1));
}

static named_array *new_constant(exporter *e, const char *prefix, const buffer *b, tg_dtype dtype) {
  return append(e, &e->constants,
                (named_array){.name = tgi_new_c_name(e, prefix, b->name ? b->name : "numbers"),
                              .about = b->name ? tgi_quoted(e, b->name) : NULL,
                              .dtype = dtype,
                              .count = larger((int64_t)(b->bytes / size_of(dtype)), 1),
                              .data = is_zeros(b) ? NULL : b->data});
}

static named_array *new_member(exporter *e, const buffer *b) {
  const node *n = b->variable->node;
  const char *label = b->name ? b->name : "variable";
  return append(e, &e->members,
                (named_array){.name = tgi_new_c_name(e, "", label),
                              .about = tgi_c_format(&e->module, "%s, %s %s", tgi_quoted(e, label),
                                                    tg_dtype_name(n->dtype), SHAPE_TEXT(shape_of(n))),
                              .dtype = n->dtype,
                              .count = numel_of(n),
                              .is_scalar = !shape_of(n)->count,
                              .first = is_zeros(b) ? NULL : new_constant(e, "first_", b, n->dtype)});
}

// Equal bytes may be one buffer, and constants of several types. An empty operand still needs something to point at.
static const named_array *array_of(exporter *e, const operand *o) {
  static const buffer NOTHING = {.home = IN_PLAN, .name = "nothing"};
  const buffer *b = o->count ? o->buffer : &NOTHING;
  const uint64_t key = mixed(mixed(ARRAY_KEY, (uintptr_t)b), o->dtype);
  const named_array *array = tgi_look_up(&e->known, key);
  if (array) return array;
  array = b->home == IN_PLAN ? new_constant(e, "fixed_", b, o->dtype) : new_member(e, b);
  if (array) tgi_enter(&e->known, key, array);
  return array;
}

static const char *scratch_name(exporter *e, tg_dtype dtype) {
  return tgi_c_format(&e->module, "scratch_%s", tg_dtype_name(dtype));
}

static void add_stream(exporter *e) {
  int64_t *words = tgi_c_take(&e->module, 3 * sizeof *words);
  if (!words) return;
  const random_stream before = e->tape->random, for_masks = next_mask_stream(e->tape);
  e->tape->random = before;
  words[0] = (int64_t)before.seed, words[1] = (int64_t)for_masks.seed, words[2] = (int64_t)before.counter;
  const buffer stream = {.bytes = 3 * sizeof *words, .data = words, .name = "random"};
  append(e, &e->members,
         (named_array){.name = "random",
                       .about = "the seed of random numbers, that of dropout, and the draws so far",
                       .dtype = TG_I64,
                       .count = 3,
                       .first = new_constant(e, "first_", &stream, TG_I64)});
}

static void name_members(exporter *e, buffer_home home) {
  EACH_STEP(s, e->plan->steps) EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
    if (o->buffer->home == home && o->count) array_of(e, o);
  }
}

// Users' own names come first, so that they are the ones that stay as they are.
void tgi_name_state(exporter *e) {
  static const char *const ENDINGS[] = {"state", "init", "run"};
  for (size_t i = 0; i < sizeof ENDINGS / sizeof *ENDINGS; i++)
    tgi_new_c_name(e, tgi_c_format(&e->module, "%s_", e->module.name), ENDINGS[i]);
  tgi_new_c_name(e, "", "random");
  for (tg_dtype dtype = 0; dtype <= TG_F64; dtype++) tgi_new_c_name(e, "", scratch_name(e, dtype));
  name_members(e, IN_OUTER);
  name_members(e, IN_EXPORT);
  if (e->plan->draws) add_stream(e);
  for (tg_dtype dtype = 0; dtype <= TG_F64; dtype++) {
    const int64_t count = (int64_t)(e->plan->typed_bytes[dtype] / size_of(dtype));
    if (count) append(e, &e->members, (named_array){.name = scratch_name(e, dtype), .dtype = dtype, .count = count});
  }
}

// The state is padded by hand, so that its size is the same on every processor.
void tgi_name_backups(exporter *e) {
  for (change *each = e->changes; each; each = each->next) {
    if (each->position >= e->last_failure) continue;
    const char *name = each->whole.buffer->name;
    each->backup = append(e, &e->members,
                          (named_array){.name = tgi_new_c_name(e, "earlier_", name ? name : "variable"),
                                        .about = "to undo a run that fails",
                                        .dtype = each->whole.dtype,
                                        .count = each->whole.count});
  }
  const int64_t bytes = bytes_in_list(&e->members), padding = bytes ? -bytes & 7 : 8;
  if (padding)
    append(e, &e->members, (named_array){.name = tgi_new_c_name(e, "", "padding"), .dtype = TG_U8, .count = padding});
}

static int64_t place_in_arena(const operand *o) { return (int64_t)(o->buffer->offset / size_of(o->dtype)) + o->offset; }

const char *tgi_c_address(exporter *e, const operand *o) {
  c_module *m = &e->module;
  const buffer_home home = o->count ? o->buffer->home : IN_PLAN;
  const int64_t offset = !o->count ? 0 : home == IN_ARENA ? place_in_arena(o) : o->offset;
  const char *moved = offset ? tgi_c_format(m, " + %" PRId64, offset) : "";
  if (home == IN_ARENA) return tgi_c_format(m, "state->%s%s", scratch_name(e, o->dtype), moved);
  if (home == IN_INPUT) return tgi_c_format(m, "input%d%s", o->buffer->index, moved);
  const named_array *array = array_of(e, o);
  if (!array) return "";
  return tgi_c_format(m, "%s%s%s",
                      home == IN_PLAN    ? ""
                      : array->is_scalar ? "&state->"
                                         : "state->",
                      array->name, moved);
}

bool tgi_is_same_place(const operand *a, const operand *b) {
  if (a->dtype != b->dtype || a->buffer->home != b->buffer->home) return false;
  return a->buffer->home == IN_ARENA ? place_in_arena(a) == place_in_arena(b)
                                     : a->buffer == b->buffer && a->offset == b->offset;
}

const char *tgi_c_same_everywhere(c_writer *w, const operand *o, tg_dtype dtype) {
  const buffer *b = o->buffer;
  if (b->home != IN_PLAN || !o->count) return NULL;
  const bool is_one = o->count == 1 || (o->layout && o->layout->sizes.count == 1 && !inner_stride(o->layout));
  if (!is_one && !is_repeated(b->data, b->bytes, size_of(o->dtype))) return NULL;
  number_slot element;
  tgi_convert(&element, dtype, element_at(b->data, o->dtype, o->offset), o->dtype, 1);
  SCOPED_TEXT(text, w->module->tape);
  tgi_put_element(&text, dtype, &element, false);
  return tgi_c_text(w, "%s", text_of(&text));
}
