#include "tests/support/expect.h"

TAPE_SUITE(random_state);

typedef struct {
  double mask, attention, noise;
} draws;

static draws draw(tg_random_state from) {
  const tg_tensor x = tg_reshape(tg_sin(tg_arange(t, TG_F64, 0, 64, 1)), TG_DIMS(16, 4));
  tg_tape_set_random_state(t, from);
  const double mask = tg_item(tg_sum(tg_dropout(x, 0.5, true)));
  const double attention = tg_item(tg_sum(tg_attention(x, x, x, (tg_attention_options){.dropout = 0.5})));
  return (draws){mask, attention, tg_item(tg_normal(t, TG_F64, TG_NO_DIMS, 0, 1))};
}

Test(random_state, repeats_draws_and_gives_each_replica_its_own_masks) {
  tg_tape_seed(t, 5);
  tg_random_state state = tg_tape_random_state(t);
  const draws first = draw(state), again = draw(state);
  cr_expect(first.mask == again.mask && first.attention == again.attention && first.noise == again.noise);
  state.replica = 1;
  const draws other = draw(state);
  cr_expect(first.mask != other.mask && first.attention != other.attention && first.noise == other.noise);
  cr_expect_eq(tg_tape_random_state(t).draws, 3);
  tg_tape_seed(t, 6);
  state = tg_tape_random_state(t);
  cr_expect(state.seed == 6 && state.draws == 0 && state.mask_seed == 6 && state.replica == 1);
  tg_tape_set_random_state(NULL, tg_tape_random_state(NULL));
}
