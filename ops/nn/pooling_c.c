// Pooling in exported C.
#include "ops/core/c_writer.h"
#include "ops/nn/pooling.h"

static bool stays_inside(const window_axis *axis) { return !axis->padding && last_place(axis) < axis->length; }

typedef struct {
  const char *window, *first, *end, *suffix, *length, *windows;
} axis_names;

static const axis_names DOWN = {"i", "top", "bottom", "H", "HEIGHT", "OUT_HEIGHT"};
static const axis_names ACROSS = {"j", "left", "right", "W", "WIDTH", "OUT_WIDTH"};

// Opens the loop over an axis's windows, and finds what covered_by does.
static void open_axis(c_writer *w, const window_axis *axis, const axis_names *a) {
  const char *i = a->window, *first = a->first, *end = a->end, *s = a->suffix;
  if (padded_length(axis) + axis->stride + axis->dilation > INT32_MAX)
    tgi_c_refuse(w, "with steps or padding near 2^31");
  tgi_c(w, "for (int %s = 0; %s < %s; %s++) {\n", i, i, a->windows, i);
  if (!axis->taps) {
    tgi_c(w, "const int %s = (int)((int64_t)%s * %s / %s);\n", first, i, a->length, a->windows);
    tgi_c(w, "const int %s = (int)(((int64_t)(%s + 1) * %s - 1) / %s + 1);\n", end, i, a->length, a->windows);
  } else if (stays_inside(axis)) {
    tgi_c(w, "const int %s = %s * STRIDE_%s, %s = %s + REACH_%s;\n", first, i, s, end, first, s);
  } else {
    tgi_c(w, "int %s = %s * STRIDE_%s - PAD_%s, %s = %s + REACH_%s;\n", first, i, s, s, end, first, s);
    tgi_c(w, "if (%s < 0) %s += (DILATION_%s - 1 - %s) / DILATION_%s * DILATION_%s;\n", first, first, s, first, s, s);
    tgi_c(w, "if (%s > %s) %s = %s;\n", end, a->length, end, a->length);
  }
}

// Opens three loops: window `at` covers rows [top, bottom) and columns [left, right) of a plane.
static void open_windows(c_writer *w, const pool_sizes *n) {
  const window_axis *h = &n->h, *v = &n->w;
  C_INPUTS(w, "x");
  C_SIZES(w, {"PLANES", n->planes}, {"HEIGHT", h->length}, {"WIDTH", v->length}, {"OUT_HEIGHT", h->windows},
          {"OUT_WIDTH", v->windows}, {"REACH_H", window_reach(h)}, {"REACH_W", window_reach(v)},
          {"STRIDE_H", h->stride}, {"STRIDE_W", v->stride}, {"PAD_H", h->padding}, {"PAD_W", v->padding},
          {"DILATION_H", h->dilation}, {"DILATION_W", v->dilation});
  tgi_c(w, "for (int plane = 0; plane < PLANES; plane++) {\n");
  open_axis(w, h, &DOWN);
  open_axis(w, v, &ACROSS);
  tgi_c(w, "const int at = (plane * OUT_HEIGHT + i) * OUT_WIDTH + j;\n");
}

void tgi_max_pool_c(c_writer *w, const pool_sizes *n, bool gives_winners) {
  open_windows(w, n);
  tgi_c(w,
        "const $real *from = x + plane * HEIGHT * WIDTH;\n"
        "$real best = -INFINITY;\n"
        "%s"
        "for (int s = 0; s < bottom - top; s += DILATION_H) {\n"
        "for (int t = 0; t < right - left; t += DILATION_W) {\n"
        "const int place = (top + s) * WIDTH + left + t;\n"
        "const int wins = (from[place] > best) | (from[place] != from[place]); // the first of equals, or a NaN\n"
        "best = wins ? from[place] : best;\n"
        "%s"
        "}\n"
        "}\n"
        "y[at] = %s;\n"
        "}\n}\n}\n",
        gives_winners ? "int winner = top * WIDTH + left;\n" : "",
        gives_winners ? "winner = wins ? place : winner;\n" : "", gives_winners ? "winner" : "best");
}

// How many places a window counts along an axis: never those past the padding, which ceil_mode can reach.
static void count_along(c_writer *w, const char *name, const window_axis *axis, const axis_names *a, bool only_inside) {
  if (only_inside || !axis->padding) {
    tgi_c(w, "const int %s = %s - %s;\n", name, a->end, a->first);
    return;
  }
  const char *s = a->suffix;
  tgi_c(w, "int %s = %s + 2 * PAD_%s - %s * STRIDE_%s;\n", name, a->length, s, a->window, s);
  tgi_c(w, "if (%s > REACH_%s) %s = REACH_%s;\n", name, s, name, s);
}

void tgi_avg_pool_c(c_writer *w, const pool_sizes *n, bool exclude_padding, bool adjoint) {
  enum { SHORT_ROW = 32 };
  if (adjoint) tgi_c(w, "for (int i = 0; i < PLANES * HEIGHT * WIDTH; i++) y[i] = 0;\n");
  open_windows(w, n);
  count_along(w, "rows", &n->h, &DOWN, exclude_padding);
  count_along(w, "columns", &n->w, &ACROSS, exclude_padding);
  tgi_c(w, "const $real count = ($real)rows * ($real)columns;\n%s",
        adjoint ? "const $real share = x[at] / count;\n" : "$real sum = 0;\n");
  tgi_c(w, "for (int s = 0; s < bottom - top; s++) {\nconst int start = (plane * HEIGHT + top + s) * WIDTH + left;\n");
  if (adjoint) {
    tgi_c(w, "for (int t = 0; t < right - left; t++) y[start + t] += share;\n");
  } else if ((n->w.taps ? n->w.taps : n->w.length / n->w.windows) > SHORT_ROW) {
    tgi_c(w, "sum += $sum(x + start, right - left);\n");
  } else {
    tgi_c(w, "$real of_row = 0;\nfor (int t = 0; t < right - left; t++) of_row += x[start + t];\nsum += of_row;\n");
  }
  tgi_c(w, "}\n%s}\n}\n}\n", adjoint ? "" : "y[at] = sum / count;\n");
}
