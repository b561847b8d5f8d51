// The progress bar, the line for each epoch, and the loss curve.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "engine/call.h"
#include "engine/shape.h"
#include "tapegrad/charts.h"
#include "tapegrad/training.h"

enum { CURVE_POINTS = 512, BAR_CELLS = 20, LINE_BYTES = 200 };
static const double SECONDS_BETWEEN_BARS = 0.1;

typedef struct {
  double sum, samples;
} weighted_loss;

struct tg_progress {
  tg_progress_options options;
  int64_t step, steps;  // done, and in all
  double started, epoch_started, last_drawn;
  bool bar_showing;
  weighted_loss epoch;
  int64_t steps_a_point;  // doubles whenever the curve is full
  weighted_loss curve[CURVE_POINTS];
};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void add_loss(weighted_loss *to, weighted_loss more) {
  to->sum += more.sum;
  to->samples += more.samples;
}

static double mean_of(weighted_loss loss) { return loss.samples > 0 ? loss.sum / loss.samples : NAN; }

static bool is_terminal(FILE *out) {
  const char *kind = getenv("TERM");
  return isatty(fileno(out)) && !(kind && strcmp(kind, "dumb") == 0);
}

tg_progress *tg_progress_new(tg_tape *tape, tg_progress_options options) {
  ENTER_UNTRACED(tape);
  int64_t steps = 0;
  if (options.epochs < 1 || options.steps_per_epoch < 1 || options.first_step < 0 ||
      __builtin_mul_overflow(options.epochs, options.steps_per_epoch, &steps)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%lld epochs of %lld steps from step %lld is not a run",
             (long long)options.epochs, (long long)options.steps_per_epoch, (long long)options.first_step);
  }
  if ((unsigned)options.style > TG_PROGRESS_SILENT) tgi_fail(tape, TG_ERROR_ARGUMENT, "%d is no style", options.style);
  if (failed(tape)) return NULL;
  tg_progress *progress = malloc(sizeof *progress);
  if (!progress) {
    tgi_fail(tape, TG_ERROR_MEMORY, "out of memory");
    return NULL;
  }
  if (!options.out) options.out = stdout;
  if (options.style == TG_PROGRESS_AUTO) options.style = is_terminal(options.out) ? TG_PROGRESS_BAR : TG_PROGRESS_LINES;
  const double time = now();
  *progress = (tg_progress){options, options.first_step, steps, time, time, -INFINITY, .steps_a_point = 1};
  return progress;
}

static void erase_bar(tg_progress *progress) {
  if (!progress->bar_showing) return;
  fputs("\r\033[K", progress->options.out);
  fflush(progress->options.out);
  progress->bar_showing = false;
}

// "epoch 3/10  loss 0.3125  251000 samples/s"
static void describe_epoch(const tg_progress *progress, double time, char line[LINE_BYTES]) {
  snprintf(line, LINE_BYTES, "epoch %lld/%lld  loss %#.4g  %.0f samples/s",
           (long long)ceil_div(progress->step, progress->options.steps_per_epoch), (long long)progress->options.epochs,
           mean_of(progress->epoch), progress->epoch.samples / fmax(time - progress->epoch_started, 1e-9));
}

static void draw_bar(tg_progress *progress, double time) {
  const double done = (double)(progress->step - progress->options.first_step);
  const long long left =
      llround(fmin((time - progress->started) / done * (double)(progress->steps - progress->step), 1e15));
  const int filled = (int)((double)progress->step / (double)progress->steps * BAR_CELLS);
  char epoch[LINE_BYTES], line[2 * LINE_BYTES];
  describe_epoch(progress, time, epoch);
  snprintf(line, sizeof line, "[%-*.*s] %s  %lld:%02lld left", BAR_CELLS, filled, "####################", epoch,
           left / 60, left % 60);
  // A line that wraps cannot be drawn over, so a narrow terminal loses the bar, and then the end of the text.
  struct winsize size = {0};
  const int room = ioctl(fileno(progress->options.out), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : 79;
  fprintf(progress->options.out, "\r%.*s\033[K", room, (int)strlen(line) > room ? line + BAR_CELLS + 3 : line);
  fflush(progress->options.out);
  progress->bar_showing = true;
  progress->last_drawn = time;
}

static void end_epoch(tg_progress *progress, double time) {
  char line[LINE_BYTES];
  describe_epoch(progress, time, line);
  erase_bar(progress);
  fprintf(progress->options.out, "%s  %.1f s\n", line, time - progress->epoch_started);
  fflush(progress->options.out);
  progress->epoch = (weighted_loss){0};
  progress->epoch_started = time;
}

static void add_to_curve(tg_progress *progress, weighted_loss loss) {
  const int64_t done = progress->step - progress->options.first_step;
  if (done / progress->steps_a_point == CURVE_POINTS) {
    for (int i = 0; i < CURVE_POINTS; i++) {
      const weighted_loss point = progress->curve[i];
      progress->curve[i] = (weighted_loss){0};
      add_loss(&progress->curve[i / 2], point);
    }
    progress->steps_a_point *= 2;
  }
  add_loss(&progress->curve[done / progress->steps_a_point], loss);
}

void tg_progress_step(tg_progress *progress, double loss, int64_t samples) {
  if (!progress || progress->step >= progress->steps) return;
  const weighted_loss weighted =
      samples > 0 ? (weighted_loss){loss * (double)samples, (double)samples} : (weighted_loss){0};
  add_to_curve(progress, weighted);
  add_loss(&progress->epoch, weighted);
  progress->step++;
  if (progress->options.style == TG_PROGRESS_SILENT) return;
  if (progress->step % progress->options.steps_per_epoch == 0) {
    end_epoch(progress, now());
  } else if (progress->options.style == TG_PROGRESS_BAR) {
    const double time = now();
    if (time - progress->last_drawn >= SECONDS_BETWEEN_BARS) draw_bar(progress, time);
  }
}

tg_status tg_save_loss_curve(tg_tape *tape, const tg_progress *progress, const char *path) {
  ENTER_UNTRACED(tape);
  if (!progress) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the progress is null");
    return status_of(tape);
  }
  const int64_t first = progress->options.first_step, count = ceil_div(progress->step - first, progress->steps_a_point);
  double epochs[CURVE_POINTS], losses[CURVE_POINTS], least = INFINITY, most = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t end = smaller(first + (i + 1) * progress->steps_a_point, progress->step);
    epochs[i] = (double)end / (double)progress->options.steps_per_epoch;
    losses[i] = mean_of(progress->curve[i]);
    least = fmin(least, losses[i]);
    most = fmax(most, losses[i]);
  }
  const tg_chart_options options = {"Training loss", "epoch", "loss", .log_y = least > 0 && most > 100 * least};
  return tg_save_chart(tape, &(tg_series){NULL, epochs, losses, count}, 1, options, path);
}

void tg_progress_free(tg_progress *progress) {
  if (progress) erase_bar(progress);
  free(progress);
}
