// Every operation, with a pole under its inputs. One element of the result is differentiated: an input's element that
// it does not depend on must get 0 in spite of the pole, and no other may get a finite slope.
#include "tests/ops/cases/case.h"
#include "tests/support/both_sweeps.h"

TAPE_SUITE(poles);

// Ties and whole numbers make slopes that only happen to be 0.
static bool is_generic(const op_case *c) {
  for (int i = 0; i < MAX_CASE_INPUTS; i++) {
    if (c->inputs[i].whole) return false;
  }
  return !c->no_gradient;
}

// A first state of zeros multiplies some of their weights, and only products look for constant factors.
static bool is_recurrent(const op_case *c) { return strstr(c->function, "lstm") || strstr(c->function, "gru"); }

static tg_tensor one_element(tg_tensor y) { return tg_select(tg_reshape(y, TG_DIMS(-1)), 0, tg_numel(y) * 5 / 7); }

static void check_input(const sample *s, tg_tensor *in, int input) {
  const tg_tensor x = in[input], z = tg_variable(t, TG_F64, tg_shape(x), NULL);
  const tg_tensor plain_slopes = gradient_by(false, one_element(run_case(t, s->of, in)), TG_NONE, x);
  // The cofactors' elimination mixes every element, so a slope is 0 there only if rounding lets it cancel.
  const bool mixes_all = strcmp(s->of->function, "cofactors") == 0;
  const tg_tensor depends = mixes_all ? tg_full(t, TG_BOOL, tg_shape(x), 1) : tg_ne_scalar(plain_slopes, 0);
  const tg_tensor is_large = tg_gt_scalar(tg_abs(plain_slopes), 1e-12);
  // A query that sees one key gives it the weight e^s / e^s, whose slope is 0 only by cancelling.
  if (strcmp(s->of->function, "attention") == 0 && input < 2 && !tg_item(tg_any(depends))) return;
  in[input] = tg_add(x, tg_sqrt(z));
  const tg_tensor y = one_element(run_case(t, s->of, in)), apart = tg_cast(tg_logical_not(depends), TG_F64);
  in[input] = x;
  for (int recorded = 0; recorded < 2; recorded++) {
    const tg_tensor slopes = gradient_by(recorded, y, TG_NONE, z),
                    is_wild = tg_logical_or(tg_isnan(slopes), tg_isinf(slopes));
    cr_expect_eq(tg_item(tg_any(tg_logical_and(apart, slopes))), 0, "%s, input %d: a pole gets through (%s)",
                 s->of->function, input, s->of->torch);
    cr_expect_eq(tg_item(tg_any(tg_gt(is_large, is_wild))), 0, "%s, input %d: a pole is lost", s->of->function, input);
  }
  cr_expect_eq(tg_item(tg_jvp(y, &z, &apart, 1)), 0, "%s, input %d: a pole gets through forward (%s)", s->of->function,
               input, s->of->torch);
}

Test(poles, reach_just_the_elements_that_depend_on_them) {
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++, tg_tape_rewind(t, start)) {
    if (!is_generic(case_at(i))) continue;
    const sample s = draw_sample(t, case_at(i), 0);
    tg_tensor in[MAX_CASE_INPUTS];
    make_inputs(t, &s, TG_F64, in);
    for (int input = 0; input < s.count; input++) {
      if (input > 0 && is_recurrent(s.of)) break;
      if (s.of->inputs[input].kind == FLOATS) check_input(&s, in, input);
    }
    cr_assert_eq(tg_tape_status(t), TG_OK, "%s: %s", s.of->function, tg_tape_error(t));
  }
}
