// The order in which a step visits a buffer's elements.
#pragma once

#include "engine/shape.h"

// Element i of the step, whose row-major coordinates in `sizes` are c, is element c[0] strides[0] + c[1] strides[1] +
// ... of the buffer. A stride of 0 repeats.
typedef struct {
  tg_dims sizes, strides;
} layout;

static inline layout contiguous_layout(int64_t count) { return (layout){TG_DIMS(count), TG_DIMS(1)}; }

// Drops axes of size 1, and merges those that it can. The functions below take only layouts that have been through it.
void tgi_simplify_layout(layout *order);

static inline int64_t inner_stride(const layout *order) {
  return order->sizes.count ? order->strides.at[order->sizes.count - 1] : 1;
}
static inline bool is_contiguous(const layout *order) { return order->sizes.count <= 1 && inner_stride(order) == 1; }

// `order` from element *offset on visits the elements of a step that visits a buffer by `through`. Makes it visit that
// buffer, or returns false and changes nothing if strides cannot say how.
bool tgi_compose_layouts(layout *order, int64_t *offset, const layout *through);

// If the layout visits each of its first elements once, turns it into the one that puts them back.
bool tgi_invert_layout(layout *order);

// Splits `axes` so that each of the layout's is a run of them. False if they cross, or there would be too many.
bool tgi_refine_axes(tg_dims *axes, const layout *order);
// The layout's strides along axes that were so refined.
tg_dims tgi_strides_along(const layout *order, const tg_dims *axes);
