// Line charts. Coordinates are printed as whole numbers, so that the locale's decimal mark cannot break them.
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/support/markup.h"
#include "tapegrad/charts.h"
#include "train/io/writer.h"

// In tenths of a pixel.
enum { WIDTH = 7600, LEFT = 900, RIGHT = 7300, TOP = 450, BOTTOM = 3950, LEGEND_TOP = 4600, LEGEND_ROW = 200 };
enum { MOST_SERIES = 16, MOST_TICKS = 7, COLOUR_COUNT = 8 };

// After these colours come the same ones dashed.
static const char *const COLOURS[COLOUR_COUNT] = {"#0077bb", "#ee7733", "#009988", "#cc3311",
                                                  "#33bbee", "#ee3377", "#332288", "#999933"};

typedef struct {
  double low, high;  // for a log axis, their log10
  int from, to;      // where those two are drawn
  bool log;
} axis;

typedef struct {
  const tg_series *series;
  int count;
  tg_chart_options options;
  axis x, y;
  FILE *out;
} chart;

// Halved, so that the difference of any two finite numbers is finite.
static double half_span(double low, double high) { return high / 2 - low / 2; }

static int place(const axis *a, double value) {
  return a->from + (int)lround(half_span(a->low, value) / half_span(a->low, a->high) * (a->to - a->from));
}

static bool has_range(const tg_chart_options *options) { return options->y_low != 0 || options->y_high != 0; }

// Point i in the axes' units. False for a gap.
static bool point_of(const chart *c, const tg_series *series, int64_t i, double *x, double *y) {
  if (i < 0 || i >= series->count) return false;
  *x = series->x ? series->x[i] : (double)i;
  *y = series->y[i];
  if (has_range(&c->options) && (*y < c->options.y_low || *y > c->options.y_high)) return false;
  if (c->y.log) *y = log10(*y);
  return isfinite(*x) && isfinite(*y);
}

static void cover(axis *a, double value) {
  a->low = fmin(a->low, value);
  a->high = fmax(a->high, value);
}

// Gives some width to an axis with no values, or with values too close to tell apart.
static void open_up(axis *a) {
  if (a->low > a->high) a->low = a->high = 0;
  const double size = fmax(fabs(a->low), fabs(a->high));
  if (half_span(a->low, a->high) > fmax(1e-13 * size, DBL_MIN)) return;
  const double margin = size > 1e-300 ? size / 10 : 1;
  a->low = fmax(a->low - margin, -DBL_MAX);
  a->high = fmin(a->high + margin, DBL_MAX);
}

static void fit_axes(chart *c) {
  c->x = (axis){INFINITY, -INFINITY, LEFT, RIGHT, false};
  c->y = (axis){INFINITY, -INFINITY, BOTTOM, TOP, c->options.log_y};
  for (const tg_series *series = c->series; series < c->series + c->count; series++) {
    for (int64_t i = 0; i < series->count; i++) {
      double x, y;
      if (point_of(c, series, i, &x, &y)) cover(&c->y, y);
      if (isfinite(x)) cover(&c->x, x);
    }
  }
  if (has_range(&c->options)) {
    cover(&c->y, c->y.log ? log10(c->options.y_low) : c->options.y_low);
    cover(&c->y, c->y.log ? log10(c->options.y_high) : c->options.y_high);
  }
  open_up(&c->x);
  open_up(&c->y);
}

static void draw_text(FILE *out, int x, int y, const char *attributes, const char *text) {
  if (!text) return;
  fprintf(out, "<text x=\"%d\" y=\"%d\" %s>", x, y, attributes);
  tgi_put_markup_text(out, text);
  fputs("</text>\n", out);
}

static void draw_tick(const chart *c, const axis *a, double value, int digits) {
  const double shown = a->log ? log10(value) : value;
  if (!(shown >= a->low && shown <= a->high)) return;
  const int at = place(a, shown);
  char text[32];
  snprintf(text, sizeof text, "%.*g", digits, value + 0.0);  // + 0 turns -0 into 0
  if (a == &c->x) {
    fprintf(c->out, "<path d=\"M%d %dV%d\" stroke=\"#ddd\" stroke-width=\"10\"/>\n", at, TOP, BOTTOM);
    draw_text(c->out, at, BOTTOM + 180, "text-anchor=\"middle\"", text);
  } else {
    fprintf(c->out, "<path d=\"M%d %dH%d\" stroke=\"#ddd\" stroke-width=\"10\"/>\n", LEFT, at, RIGHT);
    draw_text(c->out, LEFT - 60, at + 40, "text-anchor=\"end\"", text);
  }
}

// The least of 1, 2 or 5 times a power of ten that gives few enough ticks.
static double round_step(double low, double high) {
  const double least = fmax(half_span(low, high) / MOST_TICKS * 2, DBL_MIN), power = pow(10, floor(log10(least)));
  return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static void draw_ticks(const chart *c, const axis *a) {
  const bool decades = a->log && a->high - a->low >= 2;  // a short log axis reads better with plain round numbers
  const double low = a->log && !decades ? pow(10, a->low) : a->low;
  const double high = a->log && !decades ? fmin(pow(10, a->high), DBL_MAX) : a->high;
  const double step = fmax(round_step(low, high), decades ? 1 : 0);
  const int digits = (int)fmax(6, 2 + log10(fmax(fabs(low), fabs(high)) / step));
  for (int i = 0; i <= MOST_TICKS + 1; i++) {
    const double tick = (floor(low / step) + i) * step;
    draw_tick(c, a, decades ? pow(10, tick) : tick, digits);
  }
}

static void begin_line(FILE *out, int number) {
  fprintf(out, "<path fill=\"none\" stroke=\"%s\" stroke-width=\"18\"%s d=\"", COLOURS[number % COLOUR_COUNT],
          number < COLOUR_COUNT ? "" : " stroke-dasharray=\"60 50\"");
}

static void draw_series(const chart *c, int number) {
  const tg_series *series = &c->series[number];
  double x, y;
  begin_line(c->out, number);
  for (int64_t i = 0; i < series->count; i++) {
    const bool joined = point_of(c, series, i - 1, &x, &y), alone = !joined && !point_of(c, series, i + 1, &x, &y);
    if (!point_of(c, series, i, &x, &y)) continue;
    fprintf(c->out, "%c%d %d%s", joined ? 'L' : 'M', place(&c->x, x), place(&c->y, y),
            alone ? "m-10 0a10 10 0 0 0 20 0a10 10 0 0 0-20 0" : "");
  }
  fputs("\"/>\n", c->out);
}

static void draw_legend(const chart *c) {
  int y = LEGEND_TOP;
  for (int i = 0; i < c->count; i++) {
    if (!c->series[i].name) continue;
    begin_line(c->out, i);
    fprintf(c->out, "M%d %dh280\"/>\n", LEFT, y - 40);
    draw_text(c->out, LEFT + 360, y, "text-anchor=\"start\"", c->series[i].name);
    y += LEGEND_ROW;
  }
}

static void draw_chart(chart *c) {
  int height = LEGEND_TOP - 50;
  for (int i = 0; i < c->count; i++) height += c->series[i].name ? LEGEND_ROW : 0;
  fit_axes(c);
  fprintf(c->out,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" role=\"img\" "
          "font-family=\"sans-serif\" font-size=\"120\" fill=\"#222\" stroke-linejoin=\"round\">\n"
          "<rect width=\"%d\" height=\"%d\" fill=\"white\"/>\n",
          WIDTH / 10, height / 10, WIDTH, height, WIDTH, height);
  draw_ticks(c, &c->x);
  draw_ticks(c, &c->y);
  fprintf(c->out, "<path d=\"M%d %dV%dH%d\" fill=\"none\" stroke=\"#666\" stroke-width=\"10\"/>\n", LEFT, TOP, BOTTOM,
          RIGHT);
  for (int i = 0; i < c->count; i++) draw_series(c, i);
  draw_text(c->out, (LEFT + RIGHT) / 2, TOP - 170, "text-anchor=\"middle\" font-size=\"160\"", c->options.title);
  draw_text(c->out, (LEFT + RIGHT) / 2, BOTTOM + 400, "text-anchor=\"middle\"", c->options.x_label);
  draw_text(c->out, -(TOP + BOTTOM) / 2, 180, "text-anchor=\"middle\" transform=\"rotate(-90)\"", c->options.y_label);
  draw_legend(c);
  fputs("</svg>\n", c->out);
}

static bool check_chart(tg_tape *tape, const tg_series *series, int count, const tg_chart_options *options) {
  if (!series || count < 1 || count > MOST_SERIES) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a chart takes 1 to %d series, not %d", MOST_SERIES, series ? count : 0);
    return false;
  }
  for (int i = 0; i < count; i++) {
    if (series[i].count < 0 || (series[i].count && !series[i].y)) {
      tgi_fail(tape, TG_ERROR_ARGUMENT, "series %d has a negative count or a null y", i);
    }
  }
  const double low = options->y_low, high = options->y_high;
  if (has_range(options) && !(isfinite(low) && isfinite(high) && low < high && (!options->log_y || low > 0))) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the range [%g, %g] must be finite and rising, and above 0 on a log axis", low,
             high);
  }
  return !failed(tape);
}

tg_status tg_write_chart(tg_tape *tape, const tg_series *series, int count, tg_chart_options options, FILE *out) {
  ENTER(tape);
  if (!out) tgi_fail(tape, TG_ERROR_ARGUMENT, "the stream is null");
  if (!check_chart(tape, series, count, &options)) return status_of(tape);
  draw_chart(&(chart){series, count, options, .out = out});
  if (fflush(out) != 0 || ferror(out)) tgi_fail(tape, TG_ERROR_FILE, "cannot write the chart: %s", strerror(errno));
  return tape->status;
}

static void save_chart(tg_tape *tape, const void *what, const char *path) {
  const chart *c = what;
  char *text = NULL;
  size_t bytes = 0;
  FILE *memory = open_memstream(&text, &bytes);
  if (memory) tg_write_chart(tape, c->series, c->count, c->options, memory);
  if (!memory || fclose(memory) != 0 || !text) tgi_fail(tape, TG_ERROR_MEMORY, "out of memory");
  writer out;
  tgi_begin_file(&out, tape, path);
  tgi_write_bytes(&out, text, bytes);
  tgi_finish_file(&out);
  free(text);
}

tg_status tg_save_chart(tg_tape *tape, const tg_series *series, int count, tg_chart_options options, const char *path) {
  ENTER(tape);
  return tgi_save_despite_error(tape, save_chart, &(chart){series, count, options}, path);
}
