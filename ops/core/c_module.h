// The exporter's side of c_writer.h: a source file's helpers, and the functions that are being written for it.
#pragma once

#include "ops/core/c_text.h"
#include "ops/core/c_writer.h"

typedef struct {
  tg_tape *tape;
  const char *name;  // of the export, which starts its errors' names
  arena memory;
  struct c_helper *known;
  c_text helpers;  // those that have been used, each after those that it uses
} c_module;

static inline void close_module(c_module *m) {
  close_text(&m->helpers);
  tgi_free_arena(m->tape, &m->memory);
}

// Zeros, or null; and text, or "". Both last as long as the module.
void *tgi_c_take(c_module *m, size_t bytes);
const char *tgi_c_format(c_module *m, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef struct c_array {
  struct c_array *next;
  const char *name;
  tg_dtype dtype;
  bool is_written;
  bool is_used;            // the body names it, and so it is a parameter
  int64_t scratch;         // its length if it is scratch, and otherwise 0
  const char *everywhere;  // if it is a constant whose elements are all the same: that
  const void *source;      // the exporter's note of what it is
} c_array;

struct c_writer {
  c_module *module;
  tg_dtype real;
  c_array *arrays;
  struct c_constant *constants;
  struct c_piece *pieces, **end;  // of the body
  const char *body;               // those joined, with their $words still in them
  const char *refusal;
};

// Null if memory ran out.
c_writer *tgi_new_c_writer(c_module *m, tg_dtype real);
c_array *tgi_c_array(c_writer *w, const char *name, tg_dtype dtype, bool is_written, const void *source);
// Ends the body, and notes which arrays it uses.
void tgi_end_c_body(c_writer *w);
bool tgi_c_may_fail(const c_writer *w);
// The function from its parameters on. The helpers that it uses are added to the module.
void tgi_put_c_function(c_text *to, const c_writer *w);

// Code with its $words replaced. `arrays` may be null.
const char *tgi_c_expanded(c_module *m, tg_dtype real, const c_array *arrays, const char *code);
bool tgi_c_is_defined(const c_module *m, const char *name);
// From c_helpers.c. Null if there is none.
const char *tgi_common_c_helper(const char *name);

// ---- Elementwise rules ----

// What a rule's C calls input i.
static inline const char *rule_parameter(int arity, int i) {
  return arity == 1 ? "x" : i == 0 ? "a" : i == 1 ? "b" : "c";
}
// The C of its value in f32, f64 or i64. Null if it has none of its own.
const char *tgi_c_of_rule(const operation *op, tg_dtype dtype);
// The text of a helper `name` that has that as its body.
const char *tgi_c_rule_helper(c_module *m, const operation *op, tg_dtype dtype, const char *name);
