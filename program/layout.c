#include "program/layout.h"

void tgi_simplify_layout(layout *order) {
  layout simple = {0};
  int rank = 0;
  for (int axis = 0; axis < order->sizes.count; axis++) {
    const int64_t size = order->sizes.at[axis], stride = order->strides.at[axis];
    if (size == 1) continue;
    const bool merges = rank && simple.strides.at[rank - 1] == size * stride;
    if (!merges) simple.sizes.at[rank++] = 1;
    simple.sizes.at[rank - 1] *= size;
    simple.strides.at[rank - 1] = stride;
  }
  simple.sizes.count = simple.strides.count = rank;
  *order = simple;
}

static bool prepend_axis(layout *order, int64_t size, int64_t stride) {
  if (order->sizes.count == TG_MAX_RANK) return false;
  for (int axis = order->sizes.count; axis > 0; axis--) {
    order->sizes.at[axis] = order->sizes.at[axis - 1];
    order->strides.at[axis] = order->strides.at[axis - 1];
  }
  order->sizes.at[0] = size;
  order->strides.at[0] = stride;
  order->strides.count = ++order->sizes.count;
  return true;
}

// Each axis of `order` must move along whole axes of `through`, and no coordinate there may carry into the next.
bool tgi_compose_layouts(layout *order, int64_t *offset, const layout *through) {
  const tg_dims packed = tgi_strides(&through->sizes);
  tg_dims highest = tgi_position(&through->sizes, *offset);
  int64_t first = 0;
  for (int axis = 0; axis < highest.count; axis++) first += highest.at[axis] * through->strides.at[axis];
  layout both = {0};
  for (int own = order->sizes.count - 1; own >= 0; own--) {
    int64_t size = order->sizes.at[own], stride = order->strides.at[own];
    if (stride < 0 || (stride == 0 && !prepend_axis(&both, size, 0))) return false;
    while (stride && size > 1) {
      int axis = 0;
      while (axis < packed.count && packed.at[axis] > stride) axis++;
      if (axis == packed.count || stride % packed.at[axis]) return false;
      const int64_t step = stride / packed.at[axis], room = through->sizes.at[axis];
      const int64_t taken = (size - 1) * step < room ? size : room / step;
      highest.at[axis] += (taken - 1) * step;
      if (taken < 2 || size % taken || highest.at[axis] >= room) return false;
      if (!prepend_axis(&both, taken, step * through->strides.at[axis])) return false;
      size /= taken;
      stride *= taken;
    }
  }
  tgi_simplify_layout(&both);
  *order = both;
  *offset = first;
  return true;
}

bool tgi_invert_layout(layout *order) {
  const tg_dims packed = tgi_strides(&order->sizes);
  layout inverse = {0};
  int64_t covered = 1;
  for (int found = 0; found < packed.count; found++) {
    int axis = 0;
    while (axis < packed.count && order->strides.at[axis] != covered) axis++;
    if (axis == packed.count) return false;
    prepend_axis(&inverse, order->sizes.at[axis], packed.at[axis]);
    covered *= order->sizes.at[axis];
  }
  *order = inverse;
  return true;
}

// Makes a boundary between axes with `inner` elements inside it.
static bool cut_axes(tg_dims *axes, int64_t inner) {
  int axis = axes->count - 1;
  for (; axis >= 0 && inner % axes->at[axis] == 0; axis--) inner /= axes->at[axis];
  if (inner == 1) return true;
  if (axis < 0 || axes->at[axis] % inner || axes->count == TG_MAX_RANK) return false;
  for (int later = axes->count++; later > axis; later--) axes->at[later] = axes->at[later - 1];
  axes->at[axis] /= inner;
  axes->at[axis + 1] = inner;
  return true;
}

bool tgi_refine_axes(tg_dims *axes, const layout *order) {
  for (int axis = 1; axis < order->sizes.count; axis++) {
    if (!cut_axes(axes, tgi_span(&order->sizes, axis, order->sizes.count))) return false;
  }
  return true;
}

tg_dims tgi_strides_along(const layout *order, const tg_dims *axes) {
  tg_dims strides = {axes->count};
  int own = order->sizes.count - 1;
  int64_t covered = 1;  // of that axis
  for (int axis = axes->count - 1; axis >= 0 && own >= 0; axis--) {
    strides.at[axis] = covered * order->strides.at[own];
    covered *= axes->at[axis];
    if (covered < order->sizes.at[own]) continue;
    own--;
    covered = 1;
  }
  return strides;
}
