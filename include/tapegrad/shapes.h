// Operations that move elements. They take tensors of any type, and their results live until the tape is rewound past
// them. A negative axis counts from the end; one out of range, or a result above rank 8, is TG_ERROR_SHAPE.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Views. They share x's storage, so a view of a variable changes when the variable does. ----

// The same elements in another shape; one size may be -1. TG_ERROR_SHAPE if the counts differ.
tg_tensor tg_reshape(tg_tensor x, tg_dims shape);
// x without that axis if its size is 1, and otherwise x's own shape.
tg_tensor tg_squeeze(tg_tensor x, int axis);
// x with a new axis of size 1, which is `axis` of the result.
tg_tensor tg_unsqueeze(tg_tensor x, int axis);
// x with the axes from first to last, both included, merged into one. TG_ERROR_SHAPE if last comes before first.
tg_tensor tg_flatten(tg_tensor x, int first_axis, int last_axis);

// ---- Reordering and repeating ----

// x repeated along new leading axes and along its axes of size 1; a size of -1 keeps that axis. Else TG_ERROR_SHAPE.
tg_tensor tg_broadcast_to(tg_tensor x, tg_dims shape);
// A copy whose axis i is x's axis axes.at[i]. TG_ERROR_SHAPE unless each axis is named once.
tg_tensor tg_permute(tg_tensor x, tg_dims axes);
// A copy with two axes exchanged.
tg_tensor tg_transpose(tg_tensor x, int axis_a, int axis_b);
// A copy reversed along each listed axis. TG_ERROR_SHAPE if one is named twice.
tg_tensor tg_flip(tg_tensor x, tg_dims axes);
// A copy with each element `shift` places further along an axis. Those that leave at one end come in at the other.
tg_tensor tg_roll(tg_tensor x, int64_t shift, int axis);
// x repeated whole, times.at[i] times along axis i. The shorter of `times` and x's shape gets ones in front.
// TG_ERROR_SHAPE for a negative number.
tg_tensor tg_tile(tg_tensor x, tg_dims times);
// [..., n] gives [..., n, n], with x on the diagonals and zeros elsewhere. TG_ERROR_SHAPE for rank 0.
tg_tensor tg_diag_embed(tg_tensor x);

// ---- Parts. They keep their values when x is overwritten. An x of rank 0 is TG_ERROR_SHAPE. ----

// x at one index of an axis, without that axis. A negative index counts from the end; else TG_ERROR_INDEX.
tg_tensor tg_select(tg_tensor x, int axis, int64_t index);
// x[start:stop:step] along an axis, as in Python: negative bounds count from the end, bounds out of range are clamped
// (so INT64_MAX and INT64_MIN stand for the ends), and a negative step goes backwards. Step 0 is TG_ERROR_ARGUMENT.
tg_tensor tg_slice(tg_tensor x, int axis, int64_t start, int64_t stop, int64_t step);
// Cuts an axis into parts[0] to parts[count - 1], of the given sizes, or all of one size if `sizes` is null.
// TG_ERROR_SHAPE unless they fill the axis exactly. On error every part is invalid.
tg_status tg_split(tg_tensor x, const int64_t *sizes, int count, int axis, tg_tensor *parts);
// The elements at i along axis_a and i + offset along axis_b. Those two axes, which must differ, give way to a new
// last one.
tg_tensor tg_diagonal(tg_tensor x, int64_t offset, int axis_a, int axis_b);
// The gated linear unit: a sigmoid(b), for the halves a and b of an axis. TG_ERROR_SHAPE if its size is odd.
tg_tensor tg_glu(tg_tensor x, int axis);

// ---- Joining and padding ----

// With no parts there is no tape to fail, so these two give TG_NONE, which the next operation refuses.

// One or more tensors end to end along an axis, in their common type. TG_ERROR_SHAPE unless their other sizes agree.
tg_tensor tg_concat(const tg_tensor *parts, int count, int axis);
// One or more tensors of one shape (else TG_ERROR_SHAPE) along a new axis, in their common type.
tg_tensor tg_stack(const tg_tensor *parts, int count, int axis);
// x inside a border of `value`. The widths are pairs (before, after), for the last axis first and up to four axes; a
// negative one crops. TG_ERROR_SHAPE for widths that do not fit x, TG_ERROR_ARGUMENT for a value that its type lacks.
tg_tensor tg_pad(tg_tensor x, tg_dims widths, double value);

// What a border of two looks like around abcd: cb|abcd|cb, aa|abcd|dd and cd|abcd|ab.
typedef enum { TG_PAD_REFLECT, TG_PAD_REPLICATE, TG_PAD_CIRCULAR } tg_pad_mode;
// tg_pad with a border of x's own elements. TG_ERROR_SHAPE for a width of the axis's size or more when reflecting,
// or around an empty axis. A circular border wraps around what cropping leaves, and may be no wider than that.
tg_tensor tg_pad_with(tg_tensor x, tg_dims widths, tg_pad_mode mode);

// ---- Masks ----

// x is [..., rows, columns]. Zeros replace the elements with column - row > diagonal.
tg_tensor tg_tril(tg_tensor x, int64_t diagonal);
// x is [..., rows, columns]. Zeros replace the elements with column - row < diagonal.
tg_tensor tg_triu(tg_tensor x, int64_t diagonal);
// `value` where the mask is non-zero and x elsewhere, in x's type; the two broadcast. TG_ERROR_ARGUMENT for a value
// that an integer x cannot hold.
tg_tensor tg_masked_fill(tg_tensor x, tg_tensor mask, double value);

// ---- Indexing. Indices have any integer type (else TG_ERROR_DTYPE) and lie in [0, size) (else TG_ERROR_INDEX). ----
// Repeated indices add up without drift, in sums and in gradients. Shapes that do not fit are TG_ERROR_SHAPE.

// y[..., i, ...] = x[..., indices[i], ...], along an axis. The indices are [n], or one of rank 0.
tg_tensor tg_index_select(tg_tensor x, int axis, tg_tensor indices);
// A copy of x with y[..., indices[i], ...] += source[..., i, ...]. The source is shaped like tg_index_select's result.
tg_tensor tg_index_add(tg_tensor x, int axis, tg_tensor indices, tg_tensor source);
// Rows of a [rows, features] table: the indices' shape, then features.
tg_tensor tg_embedding(tg_tensor indices, tg_tensor table);
// y[i, j, k] = x[i, indices[i, j, k], k] for axis 1, in the indices' shape. They have x's rank, and are no larger than
// x along the other axes.
tg_tensor tg_gather(tg_tensor x, int axis, tg_tensor indices);
// A copy of x with y[i, indices[i, j, k], k] += source[i, j, k] for axis 1. The indices are as for tg_gather, and the
// source is at least as large as they are along every axis.
tg_tensor tg_scatter_add(tg_tensor x, int axis, tg_tensor indices, tg_tensor source);
// i64, in the indices' shape and then `classes`: 1 at each index, 0 elsewhere. -1 classes means the largest index + 1.
tg_tensor tg_one_hot(tg_tensor indices, int64_t classes);

// ---- Order. NaN counts as the largest value, and equal elements keep their order. ----

// The i64 positions, in x's shape, that put x in order along an axis.
tg_tensor tg_argsort(tg_tensor x, int axis, bool descending);
// x in order along an axis. If `indices` is not null it receives tg_argsort's result.
tg_tensor tg_sort(tg_tensor x, int axis, bool descending, tg_tensor *indices);
// The first k of tg_sort's results, descending if `largest`. TG_ERROR_ARGUMENT unless k is from 0 to the axis's size.
tg_tensor tg_topk(tg_tensor x, int64_t k, int axis, bool largest, tg_tensor *indices);

// ---- Patterns. They are constants; a value that the type cannot hold is TG_ERROR_ARGUMENT. ----

// start, start + step, ...: [ceil((stop - start) / step)]. TG_ERROR_ARGUMENT unless all three are finite and the step
// leads towards stop, or for a start or step with a fraction in an integer type. Bool is TG_ERROR_DTYPE.
tg_tensor tg_arange(tg_tape *tape, tg_dtype dtype, double start, double stop, double step);
// [count] evenly spaced values from start to end, both included and finite. An integer type drops their fractions.
// Bool is TG_ERROR_DTYPE.
tg_tensor tg_linspace(tg_tape *tape, tg_dtype dtype, double start, double end, int64_t count);
// [rows, columns], with ones on the diagonal and zeros elsewhere.
tg_tensor tg_eye(tg_tape *tape, tg_dtype dtype, int64_t rows, int64_t columns);

TG_END_DECLARATIONS
