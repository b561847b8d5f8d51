// Learns on the device, with the model.c that export.c wrote and nothing else of tapegrad.
#include "model.h"
#include "task.h"

static model_state state;

int main(void) {
  static float waves[BATCH * READINGS];
  static int32_t shapes[BATCH];
  uint32_t seed = 1;
  model_init(&state);
  for (int round = 0; round < ROUNDS; round++) {
    float total = 0, loss;
    state.learning_rate = rate_in_round(round);
    for (int step = 0; step < STEPS_IN_ROUND; step++) {
      read_sensor(&seed, waves, shapes);
      if (model_run(&state, waves, shapes, &loss) != 0) return 1;
      total += loss;
    }
    print_round(round, total);
  }
  return 0;
}
