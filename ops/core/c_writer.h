// How an operation states its C, for tg_export_c. Its `write_c` gives the body of one function:
//
//   static void one_hot_c(c_writer *w, const node *y) {
//     C_INPUTS(w, "labels");
//     C_SIZES(w, {"ROWS", numel_of(y->in[0])}, {"CLASSES", classes_of(y)});
//     tgi_c(w,
//           "for (int i = 0; i < ROWS; i++) {\n"
//           "if (labels[i] < 0 || labels[i] >= CLASSES) return $bad_index;\n"
//           "for (int c = 0; c < CLASSES; c++) y[i * CLASSES + c] = labels[i] == c;\n"
//           "}\n");
//   }
//
// The function gets a `restrict` pointer to each array that its body names: the inputs, the scratch, and the result
// `y`, of which it must write every element. They are contiguous, and have fewer than 2^30 elements. y has at least
// one, though an input may be empty. The node has shapes, types and its capture, but no elements or saved arrays.
// Lines are indented by their braces. The text is strict C99, and has no double unless $real is.
//
// Words that begin with $ are replaced:
//
//   $real                  float or double: y's type if that is a float, or else that of the first float input
//   $f                     f or nothing, to match: sqrt$f(x), 0.5$f
//   $either(A, B)          A in f32 and B in f64. Neither has a comma or a parenthesis.
//   $type(x)               the C type of the array x. Bool is uint8_t, and 16-bit floats are uint16_t.
//   $widen(x[i])           an element of the array x as a $real, whatever its type
//   $bad_index $bad_value  errors to `return`. The run then changes nothing.
//   $NAME                  a helper function, which is written once for each $real that it is used with
//
// ops/core/c_helpers.c has the common helpers, and tgi_c_define adds others. An elementwise rule that has a `.c` is
// one too, under its operation's name: $exp(x), $sigmoid(x).
#pragma once

#include "engine/operation.h"

// Names the inputs in order. One that is absent must not be used.
#define C_INPUTS(w, ...) tgi_c_inputs(w, (const char *const[]){__VA_ARGS__, NULL})
void tgi_c_inputs(c_writer *w, const char *const *names);

// Constants of an enum. Those that the body does not use are left out.
typedef struct {
  const char *name;
  int64_t value;
} c_size;
#define C_SIZES(w, ...) tgi_c_sizes(w, (const c_size[]){__VA_ARGS__, {0}})
void tgi_c_sizes(c_writer *w, const c_size *sizes);

// A `const $real`, likewise.
void tgi_c_number(c_writer *w, const char *name, double value);

// For an operation with an effect: it changes this input too. Its input 0 is `y`, and has no other name.
void tgi_c_overwrites(c_writer *w, const char *input);

// An array in the state, which holds anything at first. Arrays on the stack must not pass 512 bytes in all.
void tgi_c_scratch(c_writer *w, const char *name, tg_dtype dtype, int64_t count);

// Text to use in the body.
const char *tgi_c_text(c_writer *w, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Appends to the body, as printf would.
void tgi_c(c_writer *w, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Makes $name stand for a helper, such as "static inline $real $twice($real x) { return 2 * x; }\n". The first text
// that is given for a name stays. It is no printf format, may use other helpers, and cannot use $type or $widen.
void tgi_c_define(c_writer *w, const char *name, const char *text);

// Fails the export, naming the operation and its line: "... has no C with a mask".
void tgi_c_refuse(c_writer *w, const char *when);

// ---- Loops over any shape ----

// Opens a loop for each axis that is longer than 1, over i0, i1, ...; and closes them.
void tgi_c_open_loops(c_writer *w, const tg_dims *sizes);
void tgi_c_close_loops(c_writer *w, const tg_dims *sizes);
// "i0 * 12 + i1 + 5", for use inside those. Like all the texts below, it lasts as long as the export.
const char *tgi_c_offset(c_writer *w, const tg_dims *sizes, const tg_dims *strides, int64_t first);

// The same for the position that `index` counts to along axes [first, end), with no loop for each.
const char *tgi_c_counted_offset(c_writer *w, const char *index, const tg_dims *sizes, const tg_dims *strides,
                                 int first, int end);
// "x[index]"; or a number, if that input is a constant with the same everywhere, which then takes no room.
const char *tgi_c_element(c_writer *w, const char *input, const char *index);

// A number as a constant of that type, and an expression converted as tg_cast would.
const char *tgi_c_literal(c_writer *w, tg_dtype dtype, double value);
const char *tgi_c_converted(c_writer *w, const char *expression, tg_dtype from, tg_dtype to);
