// Charts and progress.
#include <float.h>
#include <stdlib.h>

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

static char *text;
static size_t length;
static FILE *out;

static void open_stream(void) {
  open_tape();
  out = open_memstream(&text, &length);
}

static void close_stream(void) {
  fclose(out);
  free(text);
  close_tape();
}

TestSuite(report, .init = open_stream, .fini = close_stream);

#define EXPECT_TEXT(words) cr_expect(strstr(text, words), "no \"%s\" in:\n%s", words, text)

// The plot runs from 900 to 7300 across, and from 3950 up to 450.
Test(report, a_line_has_gaps_and_dots) {
  const tg_series series = {NULL, NULL, (const double[]){0, 5, NAN, 10, INFINITY}, 5};
  tg_write_chart(t, &series, 1, (tg_chart_options){0}, out);
  EXPECT_TEXT("d=\"M900 3950L2500 2200M5700 450m-10 0a");
  EXPECT_TEXT("<text x=\"840\" y=\"1190\" text-anchor=\"end\">8</text>");
}

Test(report, log_axes_and_ranges) {
  const tg_series series = {NULL, (const double[]){-1, 0, 1, 3}, (const double[]){1e-2, 1, 1e2, -5}, 4};
  tg_write_chart(t, &series, 1, (tg_chart_options){.log_y = true}, out);
  EXPECT_TEXT("d=\"M900 3950L2500 2200L4100 450\"");
  EXPECT_TEXT(">0.1</text>");
  tg_write_chart(t, &series, 1, (tg_chart_options){.y_low = -1, .y_high = 1}, out);
  EXPECT_TEXT("L2500 450L2500 450M7117 450L7178 3950\"");  // 100 - 105 (x - 1)/2 is 1, then -1
}

Test(report, a_line_that_lies_on_another_is_dashed) {
  const double same[] = {1, 2, 4, 8}, other[] = {1, 3, 5, 7};
  tg_write_chart(t, (tg_series[]){{NULL, NULL, same, 4}, {NULL, NULL, other, 4}}, 2, (tg_chart_options){0}, out);
  cr_expect_null(strstr(text, "dasharray"));
  const tg_series series = {NULL, NULL, same, 4};
  tg_write_chart(t, (tg_series[]){series, series, series}, 3, (tg_chart_options){0}, out);
  EXPECT_TEXT("dasharray=\"120 80\"");
  EXPECT_TEXT("dasharray=\"60 140\"");
}

Test(report, texts_stay_text) {
  const tg_series series = {"</text><script>", NULL, NULL, 0};
  tg_write_chart(t, &series, 1, (tg_chart_options){"a&b \"\xC3\xA9\"", "\x01\xFF\xC3", "\xED\xA0\x80"}, out);
  EXPECT_TEXT(">&#60;/text&#62;&#60;script&#62;</text>");
  EXPECT_TEXT(">a&#38;b &#34;\xC3\xA9&#34;</text>");
  EXPECT_TEXT("\"middle\">&#xFFFD;&#xFFFD;&#xFFFD;</text>");
  cr_expect_null(strchr(text, '\xED'));
}

Test(report, extreme_values_stay_inside_the_plot) {
  const double pairs[][2] = {
      {-DBL_MAX, DBL_MAX}, {DBL_MAX, DBL_MAX}, {0, 5e-324}, {1, 1 + DBL_EPSILON}, {1e-320, 3e-320}};
  for (int i = 0; i < 10; i++) {
    tg_write_chart(t, &(tg_series){NULL, pairs[i / 2], pairs[i / 2], 2}, 1, (tg_chart_options){.log_y = i % 2}, out);
  }
  int points = 0;
  for (char *at = text; (at = strstr(at, "d=\"M")); points++) {
    const long x = strtol(at + 4, &at, 10), y = strtol(at, &at, 10);
    cr_assert(x >= 900 && x <= 7300 && y >= 450 && y <= 3950, "%ld %ld", x, y);
  }
  cr_expect_gt(points, 40);
  cr_expect(!strstr(text, "nan") && !strstr(text, "inf"));
}

Test(report, bad_charts_are_refused) {
  const tg_series series = {NULL, NULL, (const double[]){1}, 1};
  EXPECT_ERROR(tg_write_chart(t, &series, 0, (tg_chart_options){0}, out), TG_ERROR_ARGUMENT, "1 to 16");
  EXPECT_ERROR(tg_write_chart(t, &(tg_series){.count = 1}, 1, (tg_chart_options){0}, out), TG_ERROR_ARGUMENT, "null y");
  EXPECT_ERROR(tg_write_chart(t, &series, 1, (tg_chart_options){.y_low = 1}, out), TG_ERROR_ARGUMENT, "rising");
  EXPECT_ERROR(tg_write_chart(t, &series, 1, (tg_chart_options){0}, NULL), TG_ERROR_ARGUMENT, "null");
  FILE *read_only = fopen(scratch_file("chart", BYTES("")), "r");
  EXPECT_ERROR(tg_write_chart(t, &series, 1, (tg_chart_options){0}, read_only), TG_ERROR_FILE, "cannot write");
  fclose(read_only);
  EXPECT_ERROR(tg_save_chart(t, &series, 1, (tg_chart_options){0}, scratch_path("no/folder.svg")), TG_ERROR_FILE,
               "no/");
}

Test(report, off_a_terminal_there_is_one_line_an_epoch_with_its_mean_loss) {
  tg_progress *progress = tg_progress_new(t, (tg_progress_options){3, 2, .first_step = 2, .out = out});
  for (int step = 0; step < 9; step++) tg_progress_step(progress, step % 2 ? 5 : step, step % 2 ? 1 : 3);
  tg_progress_free(progress);
  cr_expect_eq(strstr(text, "epoch 2/3  loss 1.250  "), text);
  cr_expect_eq(strstr(text, "epoch 3/3  loss 2.750  "), strchr(text, '\n') + 1);
  cr_expect(!strchr(text, '\r') && !strstr(text, "epoch 4"));
  EXPECT_ERROR(tg_progress_new(t, (tg_progress_options){0, 1}), TG_ERROR_ARGUMENT, "0 epochs");
  EXPECT_ERROR(tg_progress_new(t, (tg_progress_options){INT64_MAX, 2}), TG_ERROR_ARGUMENT, "not a run");
}

Test(report, the_bar_shows_loss_speed_and_time_and_is_erased) {
  tg_progress *progress = tg_progress_new(t, (tg_progress_options){1, 4, .style = TG_PROGRESS_BAR, .out = out});
  tg_progress_step(progress, 0.5, 8);
  tg_progress_free(progress);
  EXPECT_TEXT("\r[#####               ] epoch 1/1  loss 0.5000  ");
  EXPECT_TEXT(" samples/s  ");
  EXPECT_TEXT(" left\033[K\r\033[K");
}

Test(report, a_long_loss_curve_is_averaged_down) {
  tg_progress *progress = tg_progress_new(t, (tg_progress_options){2, 1024, .style = TG_PROGRESS_SILENT, .out = out});
  for (int step = 0; step < 2048; step++) tg_progress_step(progress, (step < 1024 ? 4 : 2) + (step % 2 ? 1 : -1), 1);
  cr_assert_eq(tg_save_loss_curve(t, progress, scratch_path("loss.svg")), TG_OK);
  tg_progress_free(progress);
  const file_bytes svg = bytes_of_file(scratch_path("loss.svg"));
  char *at = strstr((char *)svg.at, "d=\"M900 450L");
  int points = 1;
  for (; (at = strpbrk(at + 3, "L\"")) && *at == 'L'; points++) {
    strtol(at + 1, &at, 10);
    cr_assert_eq(strtol(at, NULL, 10), points < 256 ? 450 : 3950);
  }
  cr_expect_eq(points, 512);
  free(svg.at);
  fflush(out);
  cr_expect_eq(length, 0);
}
