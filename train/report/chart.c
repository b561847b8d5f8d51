// Line charts. Coordinates are printed as whole numbers, so that the locale's decimal mark cannot break them.
#include "train/report/chart.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/support/writer.h"
#include "train/report/chart_text.h"

// In tenths of a pixel.
enum { WIDTH = 7600, LEFT = 900, RIGHT = 7300, TOP = 450, BOTTOM = 3950, LEGEND_TOP = 4600, LEGEND_GAP = 50 };
enum { TITLE_LINE = 280, PANEL_HEIGHT = 1800, PANEL_GAP = 550, X_LABEL_DROP = 400 };
enum { MOST_SERIES = 16, MOST_TICKS = 7, COLOUR_COUNT = 8 };

static const text_column TITLE = {WIDTH / 2, WIDTH - 300, 160, "middle"};
static const text_column SUBTITLE = {WIDTH / 2, WIDTH - 300, 136, "middle"};
static const text_column LEGEND = {LEFT + 360, WIDTH - LEFT - 460, 120, "start"};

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
  int first_colour;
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

static void fit_axes(chart *c, int top, int bottom) {
  c->x = (axis){INFINITY, -INFINITY, LEFT, RIGHT, false};
  c->y = (axis){INFINITY, -INFINITY, bottom, top, c->options.log_y};
  for (const tg_series *series = c->series; series < c->series + c->count; series++) {
    for (int64_t i = 0; i < series->count; i++) {
      double x, y;
      if (point_of(c, series, i, &x, &y) && !has_range(&c->options)) cover(&c->y, y);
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

static void draw_tick(const chart *c, const axis *a, double value, int digits) {
  const double shown = a->log ? log10(value) : value;
  if (!(shown >= a->low && shown <= a->high)) return;
  const int at = place(a, shown);
  char text[32];
  snprintf(text, sizeof text, "%.*g", digits, value + 0.0);  // + 0 turns -0 into 0
  const char *colour = shown == 0 && !a->log ? "#aaa" : "#ddd";
  if (a == &c->x) {
    fprintf(c->out, "<path d=\"M%d %dV%d\" stroke=\"%s\" stroke-width=\"10\"/>\n", at, c->y.to, c->y.from, colour);
    tgi_draw_text(c->out, at, c->y.from + 180, "text-anchor=\"middle\"", text);
  } else {
    fprintf(c->out, "<path d=\"M%d %dH%d\" stroke=\"%s\" stroke-width=\"10\"/>\n", LEFT, at, RIGHT, colour);
    tgi_draw_text(c->out, LEFT - 60, at + 40, "text-anchor=\"end\"", text);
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

// ---- Lines ----

// Whether a good part of b would be drawn right on a. A few of their points are enough to tell.
static bool covers(const chart *c, const tg_series *a, const tg_series *b) {
  int shared = 0, tried = 0;
  for (int64_t i = 0; i < b->count; i += b->count / 64 + 1, tried++) {
    double ax, ay, bx, by;
    if (!point_of(c, a, i, &ax, &ay) || !point_of(c, b, i, &bx, &by)) continue;
    shared += ax == bx && fabs(half_span(ay, by)) <= half_span(c->y.low, c->y.high) / 1000;
  }
  return shared > 1 && 3 * shared > tried;
}

// A line that lies on earlier ones is dashed, so that they show through.
static void begin_line(const chart *c, int number) {
  int beneath = number >= COLOUR_COUNT;
  for (int i = 0; i < number; i++) beneath += covers(c, &c->series[i], &c->series[number]);
  fprintf(c->out, "<path fill=\"none\" stroke=\"%s\" stroke-width=\"18\"",
          COLOURS[(c->first_colour + number) % COLOUR_COUNT]);
  if (beneath) fprintf(c->out, " stroke-dasharray=\"%d %d\"", 120 / beneath, 200 - 120 / beneath);
  fputs(" d=\"", c->out);
}

static bool is_shown(const axis *a, double value) { return value >= a->low && value <= a->high; }

// Draws to (x, y), or as far as the plot reaches on the way there from the other point.
static void draw_to(const chart *c, char command, double x, double y, double other_x, double other_y) {
  const double edge = fmin(fmax(y, c->y.low), c->y.high);
  const double part = edge == y ? 1 : half_span(other_y, edge) / half_span(other_y, y);
  fprintf(c->out, "%c%d %d", command, place(&c->x, other_x * (1 - part) + x * part), place(&c->y, edge));
}

static void draw_series(const chart *c, int number) {
  const tg_series *series = &c->series[number];
  bool is_pen_there = false;
  begin_line(c, number);
  for (int64_t i = 0; i < series->count; i++) {
    double x, y, next_x, next_y;
    const bool is_point = point_of(c, series, i, &x, &y),
               joined = is_point && point_of(c, series, i + 1, &next_x, &next_y);
    const bool crosses = joined && fmin(y, next_y) <= c->y.high && fmax(y, next_y) >= c->y.low;
    if (crosses) {
      if (!is_pen_there) draw_to(c, 'M', x, y, next_x, next_y);
      draw_to(c, 'L', next_x, next_y, x, y);
    } else if (is_point && !is_pen_there && is_shown(&c->y, y)) {
      fprintf(c->out, "M%d %dm-10 0a10 10 0 0 0 20 0a10 10 0 0 0-20 0", place(&c->x, x), place(&c->y, y));
    }
    is_pen_there = crosses && is_shown(&c->y, next_y);
  }
  fputs("\"/>\n", c->out);
}

static void draw_plot(chart *c, int top, int bottom) {
  fit_axes(c, top, bottom);
  draw_ticks(c, &c->x);
  draw_ticks(c, &c->y);
  fprintf(c->out, "<path d=\"M%d %dV%dH%d\" fill=\"none\" stroke=\"#666\" stroke-width=\"10\"/>\n", LEFT, top, bottom,
          RIGHT);
  for (int i = 0; i < c->count; i++) draw_series(c, i);
}

// ---- The document ----

// Returns its height. A null `out` only measures.
static int draw_legend(const chart *c, int top, FILE *out) {
  int y = top;
  for (int i = 0; i < c->count; i++) {
    if (!c->series[i].name) continue;
    if (out) {
      begin_line(c, i);
      fprintf(out, "M%d %dh280\"/>\n", LEFT, y - 40);
    }
    y += tgi_draw_paragraph(out, &LEGEND, y, c->series[i].name) + LEGEND_GAP;
  }
  return y - top;
}

// `height` allows for a title of one line. Returns how far the lines beyond that push everything down.
static int begin_document(FILE *out, int height, const char *title, const char *subtitle) {
  const int title_height = tgi_draw_paragraph(NULL, &TITLE, 0, title);
  const int beyond = title_height + tgi_draw_paragraph(NULL, &SUBTITLE, 0, subtitle) - TITLE.font_size * 5 / 4;
  const int drop = beyond > 0 ? beyond : 0;
  height += drop;
  fprintf(out,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" role=\"img\" "
          "font-family=\"sans-serif\" font-size=\"120\" fill=\"#222\" stroke-linejoin=\"round\">\n"
          "<rect width=\"%d\" height=\"%d\" fill=\"white\"/>\n",
          WIDTH / 10, height / 10, WIDTH, height, WIDTH, height);
  tgi_draw_paragraph(out, &TITLE, TITLE_LINE, title);
  tgi_draw_paragraph(out, &SUBTITLE, TITLE_LINE + title_height, subtitle);
  return drop;
}

static void end_document(tg_tape *tape, FILE *out, int bottom, const char *x_label) {
  tgi_draw_text(out, (LEFT + RIGHT) / 2, bottom + X_LABEL_DROP, "text-anchor=\"middle\"", x_label);
  fputs("</svg>\n", out);
  if (fflush(out) != 0 || ferror(out)) tgi_fail(tape, TG_ERROR_FILE, "cannot write the chart: %s", strerror(errno));
}

static void draw_chart(tg_tape *tape, chart *c) {
  const int drop = begin_document(c->out, LEGEND_TOP - LEGEND_GAP + draw_legend(c, 0, NULL), c->options.title, NULL);
  draw_plot(c, TOP + drop, BOTTOM + drop);
  tgi_draw_text(c->out, -(TOP + BOTTOM) / 2 - drop, 180, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
                c->options.y_label);
  draw_legend(c, LEGEND_TOP + drop, c->out);
  end_document(tape, c->out, BOTTOM + drop, c->options.x_label);
}

void tgi_write_panels(tg_tape *tape, const panel *panels, int count, const char *title, const char *subtitle,
                      const char *x_label, FILE *out) {
  const int height = count == 1 ? BOTTOM - TOP : PANEL_HEIGHT, start = TOP - PANEL_GAP / 2 - 50;
  int bottom = start + begin_document(out, start + count * (PANEL_GAP + height) + PANEL_GAP, title, subtitle);
  for (int i = 0; i < count; i++) {
    const int top = bottom + PANEL_GAP;
    bottom = top + height;
    const tg_chart_options options = {.y_low = panels[i].low, .y_high = panels[i].high};
    draw_plot(&(chart){&panels[i].line, 1, options, .out = out, .first_colour = i}, top, bottom);
    tgi_draw_text(out, LEFT, top - 80, "font-size=\"150\" font-weight=\"bold\" letter-spacing=\"15\"",
                  panels[i].line.name);
  }
  end_document(tape, out, bottom, x_label);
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
  ENTER_UNTRACED(tape);
  if (!out) tgi_fail(tape, TG_ERROR_ARGUMENT, "the stream is null");
  if (!check_chart(tape, series, count, &options)) return status_of(tape);
  draw_chart(tape, &(chart){series, count, options, .out = out});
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
  ENTER_UNTRACED(tape);
  return tgi_save_despite_error(tape, save_chart, &(chart){series, count, options}, path);
}
