// The tape, its tensors and its errors.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// What stands between these two has C linkage and is exported from the shared library.
#ifdef __cplusplus
#define TG_BEGIN_DECLARATIONS _Pragma("GCC visibility push(default)") extern "C" {
#define TG_END_DECLARATIONS \
  }                         \
  _Pragma("GCC visibility pop")
#else
#define TG_BEGIN_DECLARATIONS _Pragma("GCC visibility push(default)")
#define TG_END_DECLARATIONS _Pragma("GCC visibility pop")
#endif

TG_BEGIN_DECLARATIONS

// The version of these headers. Its first number is also that of the shared library's soname.
#define TG_VERSION "2.0.0"
// The version of the library that is running. The text is static.
const char *tg_version(void);

// A record of operations, which owns every tensor made on it. One tape belongs to one thread at a time.
typedef struct tg_tape tg_tape;

// A tensor on a tape, passed by value and never freed by itself.
typedef struct {
  tg_tape *tape;
  uint32_t index, epoch;
} tg_tensor;

// TG_BOOL is one byte, 0 or 1. TG_F16 and TG_BF16 are stored in 16 bits and computed in f32.
typedef enum { TG_BOOL, TG_U8, TG_I8, TG_I32, TG_I64, TG_F16, TG_BF16, TG_F32, TG_F64 } tg_dtype;

// A row-major shape, or a list of axes. A shape's non-zero sizes may multiply to at most 2^56.
#define TG_MAX_RANK 8
typedef struct {
  int count;
  int64_t at[TG_MAX_RANK];
} tg_dims;

// TG_NONE is an optional tensor left out, TG_DIMS(2, 3) a list of sizes or axes, and TG_NO_DIMS the empty list.
#ifdef __cplusplus
extern "C++" template <typename... Sizes>
inline tg_dims tg_dims_of(Sizes... sizes) {
  return tg_dims{static_cast<int>(sizeof...(sizes)), {static_cast<int64_t>(sizes)...}};
}
#define TG_NONE (tg_tensor{})
#define TG_DIMS(...) (tg_dims_of(__VA_ARGS__))
#define TG_NO_DIMS (tg_dims{})
#else
#define TG_NONE ((tg_tensor){0})
#define TG_DIMS(...) ((tg_dims){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define TG_NO_DIMS ((tg_dims){0})
#endif

typedef enum {
  TG_OK,
  TG_ERROR_ARGUMENT,  // also a needed tensor left out, another tape's tensor, a non-variable
  TG_ERROR_SHAPE,
  TG_ERROR_DTYPE,  // also an integer variable, or an integer result asked of true division
  TG_ERROR_INDEX,
  TG_ERROR_STALE,  // a tensor or mark rewound away, or a value overwritten since an operation read it
  TG_ERROR_MEMORY,
  TG_ERROR_FILE,
  TG_ERROR_NOT_FINITE,
} tg_status;

// ---- The tape ----

// An empty tape that is recording, with seed 0. Null if memory ran out; every call accepts a null tape and fails.
// If TAPEGRAD_ISA names an instruction set that cannot run here, the tape starts with TG_ERROR_ARGUMENT.
tg_tape *tg_tape_new(void);
// Frees the tape and every tensor on it. No handle to them may be used afterwards.
void tg_tape_free(tg_tape *tape);
// Restarts the tape's random numbers. Rewinding does not.
void tg_tape_seed(tg_tape *tape, uint64_t seed);
// With recording off, results are constants. Returns the old setting.
bool tg_tape_set_recording(tg_tape *tape, bool on);
// Makes it TG_ERROR_MEMORY for the tape to hold more than `bytes`, gradients and optimiser state included. 0: no limit.
void tg_tape_set_memory_limit(tg_tape *tape, size_t bytes);
// The bytes that the tape holds, in use or kept for reuse.
size_t tg_tape_memory(const tg_tape *tape);
// The most that tg_tape_memory has been.
size_t tg_tape_peak_memory(const tg_tape *tape);
// The kernels that this tape runs: "avx2", "avx512", "neon" or "portable". The text is static.
const char *tg_tape_instruction_set(const tg_tape *tape);

// A place on a tape.
typedef struct {
  uint32_t index, epoch;
} tg_mark;
// The end of the tape. A mark can be rewound to any number of times, until the tape is rewound past it.
tg_mark tg_tape_mark(tg_tape *tape);
// Frees every tensor made after the mark. Earlier ones, and their gradients, live on. TG_ERROR_STALE for a dead mark.
void tg_tape_rewind(tg_tape *tape, tg_mark mark);
// tg_tape_rewind, except that these tensors live on as constants just after the mark, and their handles are replaced.
// It is how a loop carries a recurrent state or a cache in bounded memory. No gradient passes back through them.
// TG_NONE stays as it is. A bad handle is an error, and nothing is rewound.
void tg_tape_rewind_keeping(tg_tape *tape, tg_mark mark, tg_tensor *tensors, int count);

// ---- Errors ----

// The first error sticks until cleared, and turns later calls into no-ops, except marking, rewinding, saving and
// freeing. A failed call returns an invalid tensor that still knows its tape (the first argument's), not TG_NONE.
// A null tape has status TG_ERROR_MEMORY.
tg_status tg_tape_status(const tg_tape *tape);
// The message of the first error, or "". Valid until the error is cleared.
const char *tg_tape_error(const tg_tape *tape);
// Makes the tape usable again. Tensors made before the error are intact.
void tg_tape_clear_error(tg_tape *tape);
// Fails the tape with a printf-style message of your own, as a tg_op might; TG_OK counts as TG_ERROR_ARGUMENT. An
// earlier error stays. Returns the tape's status.
tg_status tg_tape_fail(tg_tape *tape, tg_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
// The handler is called once for each error that sticks, as the call that failed ends. It may return, end the program
// or throw a C++ exception. The default one prints the message to stderr; a null one is silent.
void tg_tape_on_error(tg_tape *tape, void (*handler)(const char *message, void *context), void *context);

// Makes the first operation that turns finite numbers into an infinity, or any numbers into NaN, forward or backward,
// a TG_ERROR_NOT_FINITE that gives the element and its inputs. It costs a pass over every result.
void tg_tape_trap_non_finite(tg_tape *tape, bool on);

// ---- Constants. A negative size, a rank above 8 or too many elements is TG_ERROR_SHAPE. ----

// A copy of row-major `data`, or zeros if it is null.
tg_tensor tg_constant(tg_tape *tape, tg_dtype dtype, tg_dims shape, const void *data);
// `data` itself, not a copy: the caller keeps it alive and unchanged. It must be aligned for its type.
tg_tensor tg_borrow(tg_tape *tape, tg_dtype dtype, tg_dims shape, const void *data);
// Zeros. If `data` is not null it receives the storage, to fill before the tensor is used (null on error).
tg_tensor tg_zeros(tg_tape *tape, tg_dtype dtype, tg_dims shape, void **data);
// `value` everywhere. An integer type drops the fraction; a value outside its range is TG_ERROR_ARGUMENT.
tg_tensor tg_full(tg_tape *tape, tg_dtype dtype, tg_dims shape, double value);
// Uniform in [low, high): whole numbers for an integer type. TG_ERROR_ARGUMENT for a range that the type cannot hold.
tg_tensor tg_uniform(tg_tape *tape, tg_dtype dtype, tg_dims shape, double low, double high);
// Normally distributed. TG_ERROR_DTYPE for an integer type, TG_ERROR_ARGUMENT for a negative std.
tg_tensor tg_normal(tg_tape *tape, tg_dtype dtype, tg_dims shape, double mean, double std);
// 0 to count - 1 in random order: [count], i64.
tg_tensor tg_randperm(tg_tape *tape, int64_t count);

// ---- Variables get gradients. An integer or bool one is TG_ERROR_DTYPE. ----

// A variable holding a copy of `data`, or zeros if it is null.
tg_tensor tg_variable(tg_tape *tape, tg_dtype dtype, tg_dims shape, const void *data);
// A variable holding a copy of `initial`. No gradient flows back to `initial`.
tg_tensor tg_variable_from(tg_tensor initial);
// A variable of rank 0 and type f64.
tg_tensor tg_scalar_variable(tg_tape *tape, double value);
// A parameter: a named variable, which is optimised and saved. The name is copied; an empty one, or one that a
// parameter or state on this tape has already, is TG_ERROR_ARGUMENT.
tg_tensor tg_param(const char *name, tg_tensor initial);
// A state: named and saved like a parameter, of any type, but with no gradient.
tg_tensor tg_state(const char *name, tg_tensor initial);
// Copies `value`, of the same shape, into a variable or a state, converting its type (a float into an integer is
// TG_ERROR_DTYPE). Differentiating an operation that read the old value is then TG_ERROR_STALE.
tg_status tg_assign(tg_tensor target, tg_tensor value);
// The same for the places from `start` on along one axis, such as the next rows of a cache, in time that follows the
// value's size. Its other sizes are the state's (else TG_ERROR_SHAPE), and it must fit (else TG_ERROR_INDEX). A
// negative start counts from the end.
tg_status tg_assign_slice(tg_tensor state, int axis, int64_t start, tg_tensor value);
// Gives x a name to show in errors and drawings. The text is copied, and null removes it. Returns x.
tg_tensor tg_label(tg_tensor x, const char *text);

// ---- Reading a tensor ----

// The shape; TG_NO_DIMS on error.
tg_dims tg_shape(tg_tensor x);
// The element type; TG_F32 on error.
tg_dtype tg_dtype_of(tg_tensor x);
// The number of elements; 0 on error.
int64_t tg_numel(tg_tensor x);
// The only element, of any type. NaN on error; TG_ERROR_SHAPE unless there is exactly one.
double tg_item(tg_tensor x);
// The elements: contiguous, row-major, valid while x is. Null on error.
const void *tg_data(tg_tensor x);
// tg_data of an f32 tensor; TG_ERROR_DTYPE for any other.
const float *tg_data_f32(tg_tensor x);
// tg_data of an f64 tensor; TG_ERROR_DTYPE for any other.
const double *tg_data_f64(tg_tensor x);
// tg_data of an i64 tensor; TG_ERROR_DTYPE for any other.
const int64_t *tg_data_i64(tg_tensor x);
// Writes the label, type, shape and elements. Past 1,000 elements, only the ends of each axis.
void tg_print(tg_tensor x, FILE *out);
// "bool", "u8", "i8", "i32", "i64", "f16", "bf16", "f32" or "f64"; "unknown" for any other value. The text is static.
const char *tg_dtype_name(tg_dtype dtype);
// The bytes in one element; 0 for an unknown type.
size_t tg_dtype_size(tg_dtype dtype);

TG_END_DECLARATIONS
