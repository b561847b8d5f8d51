// tg_plot_function's errors and side effects. tests/cli looks at the lines that it draws.
#include "tests/support/expect.h"

TAPE_SUITE(plot);

static tg_tensor root(const tg_tensor *in, const void *unused) { return (void)unused, tg_sqrt(in[0]); }
static tg_tensor pair(const tg_tensor *in, const void *unused) {
  return (void)unused, tg_broadcast_to(in[0], TG_DIMS(2));
}

Test(plot, leaves_the_tape_as_it_was) {
  const tg_tensor x = tg_full(t, TG_F32, TG_NO_DIMS, 1);
  const tg_mark before = tg_tape_mark(t);
  char text[1 << 16] = "";
  FILE *out = fmemopen(text, sizeof text, "w");
  tg_tape_trap_non_finite(t, true);
  cr_expect_eq(tg_plot_function(t, root, &x, 1, NULL, (tg_view){.name = "r", .order = 1, .from = -1, .to = 1}, out),
               TG_OK);
  fclose(out);
  cr_expect(strstr(text, ">r′(x)<"));
  cr_expect_eq(tg_tape_mark(t).index, before.index);
  EXPECT_ERROR(tg_sqrt(tg_neg(x)), TG_ERROR_NOT_FINITE, "sqrt");
}

Test(plot, refuses_what_it_cannot_draw) {
  const tg_tensor x = tg_scalar_variable(t, 1);
  EXPECT_ERROR(tg_plot_function(t, root, &x, 1, NULL, (tg_view){0}, stdout), TG_ERROR_ARGUMENT, "needs a range");
  EXPECT_ERROR(tg_plot_function(t, root, &x, 1, NULL, (tg_view){.to = 1}, NULL), TG_ERROR_ARGUMENT, "stream is null");
  EXPECT_ERROR(tg_plot_function(t, pair, &x, 1, NULL, (tg_view){.to = 1}, stdout), TG_ERROR_SHAPE, "a vector of 2");
  EXPECT_ERROR(tg_plot_function(t, root, &x, 1, NULL, (tg_view){.from = -2, .to = -1}, stdout), TG_ERROR_ARGUMENT,
               "no finite value from -2 to -1");
}
