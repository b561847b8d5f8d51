// Reading and setting where a tape's random numbers have got to.
#include "engine/call.h"
#include "tapegrad/training.h"

tg_random_state tg_tape_random_state(const tg_tape *tape) {
  ENTER_UNTRACED((tg_tape *)tape);
  if (!tape) return (tg_random_state){0};
  return (tg_random_state){tape->random.seed, tape->random.counter, tape->random.mask_seed, tape->replica};
}

void tg_tape_set_random_state(tg_tape *tape, tg_random_state state) {
  ENTER_UNTRACED(tape);
  if (!tape) return;
  tape->random = (random_stream){state.seed, state.draws, state.mask_seed};
  tape->replica = state.replica;
}
