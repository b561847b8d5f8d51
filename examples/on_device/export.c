// export FOLDER: writes the training step of a small network as plain C, for main.c to run on a device.
// It then trains the network here too, for comparison.
#include <tapegrad.h>

#include "examples/on_device/task.h"

typedef struct {
  tg_layer conv, fc;
  tg_optimizer *adam;
} network;

// The inputs are waves [BATCH, 1, READINGS] and their shapes [BATCH]. The output is the loss.
static void learn(const tg_tensor *inputs, tg_tensor *loss, void *context) {
  const network *net = context;
  tg_tensor x = tg_relu(tg_conv1d(inputs[0], net->conv.weight, net->conv.bias, (tg_conv1d_options){0}));
  x = tg_dropout(tg_max_over(x, TG_DIMS(2), false), 0.1, true);
  *loss = tg_cross_entropy(tg_linear(x, net->fc.weight, net->fc.bias), inputs[1]);
  tg_backward(*loss);
  tg_step(net->adam);
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: export FOLDER\n", stderr), 2;
  tg_tape *tape = tg_tape_new();
  network net;
  net.conv = tg_conv1d_layer(tape, "conv", 1, 16, 5, (tg_layer_options){0});
  net.fc = tg_linear_layer(tape, "fc", 16, SHAPES, (tg_layer_options){0});
  net.adam = tg_adamw(tape, tg_adamw_defaults());
  tg_program *program = tg_compile(tape, learn, 2, 1, &net);

  void *waves, *shapes;
  const tg_tensor batch[] = {tg_zeros(tape, TG_F32, TG_DIMS(BATCH, 1, READINGS), &waves),
                             tg_zeros(tape, TG_I32, TG_DIMS(BATCH), &shapes)};
  tg_export_c(program, batch, argv[1], "model");

  const tg_mark mark = tg_tape_mark(tape);
  uint32_t seed = 1;
  for (int round = 0; round < ROUNDS && tg_tape_status(tape) == TG_OK; round++) {
    float total = 0;
    tg_set_learning_rate(net.adam, rate_in_round(round));
    for (int step = 0; step < STEPS_IN_ROUND; step++) {
      tg_tensor loss;
      read_sensor(&seed, waves, shapes);
      tg_run(program, batch, &loss);
      total += (float)tg_item(loss);
      tg_tape_rewind(tape, mark);
    }
    print_round(round, total);
  }

  const bool good = tg_tape_status(tape) == TG_OK;
  tg_program_free(program);
  tg_optimizer_free(net.adam);
  tg_tape_free(tape);
  return good ? 0 : 1;
}
