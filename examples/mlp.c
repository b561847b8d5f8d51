// A perceptron with one hidden layer, trained on Fashion-MNIST.
#include <tapegrad.h>

#include "examples/common/images.h"

static image_data data;
static tg_layer fc1, fc2;

// [batch, pixels] -> [batch, classes]
static tg_tensor classify(tg_tensor images) {
  return tg_linear(tg_relu(tg_linear(images, fc1.weight, fc1.bias)), fc2.weight, fc2.bias);
}

static void learn(const tg_tensor *rows, tg_tensor *loss, void *adam) {
  *loss = tg_cross_entropy(classify(images_at(&data.train, *rows)), labels_at(&data.train, *rows));
  tg_backward(*loss);
  tg_step(adam);
}

int main(int argc, char **argv) {
  training_run run = {"mlp",
                      "Trains a perceptron on Fashion-MNIST.",
                      .offers_c = true,
                      .data = FASHION_MNIST,
                      .epochs = 10,
                      .batch_size = 64,
                      .rate = 1e-3};
  tg_tape *tape = open_run(&run, argc, argv);
  data = load_images(&run);

  fc1 = tg_linear_layer(tape, "fc1", data.height * data.width, 256, (tg_layer_options){0});
  fc2 = tg_linear_layer(tape, "fc2", 256, data.classes, (tg_layer_options){0});
  tg_optimizer *adam = tg_adamw(tape, tg_adamw_defaults());
  tg_program *program = tg_compile(tape, learn, 1, 1, adam);

  start_training(&run, adam, data.train.count);
  const tg_mark mark = tg_tape_mark(tape);
  for (int64_t step = tg_step_count(adam); step < run.steps; step++) {
    tg_tensor rows = tg_batch_indices(tape, run.batches, step), loss;
    tg_set_learning_rate(adam, run.rate * tg_cosine_schedule(step, run.steps, 0));
    tg_run(program, &rows, &loss);
    end_step(&run, tg_item(loss), tg_numel(rows));
    tg_tape_rewind(tape, mark);  // frees this step's tensors
  }
  tg_program_free(program);
  end_training(&run);

  test_and_export(&run, &data.test, classify);
  return close_run(&run);
}
