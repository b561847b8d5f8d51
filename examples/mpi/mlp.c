// The perceptron of examples/mlp.c on several processes, each of which takes a share of every batch.
#include <tapegrad/mpi.h>

#include "examples/common/images.h"

static tg_layer hidden, output;

static tg_tensor classify(tg_tensor images) {
  const tg_tensor features = tg_relu(tg_linear(images, hidden.weight, hidden.bias));
  return tg_linear(features, output.weight, output.bias);
}

static void find_gradient(const tg_tensor *rows, tg_tensor *loss, void *set) {
  *loss = tg_cross_entropy(classify(images_at(set, *rows)), labels_at(set, *rows));
  tg_backward(*loss);
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  training_run run = {"mpi",
                      "Trains a perceptron on Fashion-MNIST, with each batch shared among MPI ranks.",
                      .follower = rank != 0,
                      .offers_c = true,
                      .data = FASHION_MNIST,
                      .epochs = 10,
                      .batch_size = 256,
                      .rate = 2e-3};
  tg_tape *tape = open_run(&run, argc, argv);
  image_data data = load_images(&run);

  hidden = tg_linear_layer(tape, "fc1", data.height * data.width, 256, (tg_layer_options){0});
  output = tg_linear_layer(tape, "fc2", 256, data.classes, (tg_layer_options){0});
  tg_replicas *replicas = tg_replicas_new(tape, MPI_COMM_WORLD);
  tg_optimizer *adam = tg_adamw(tape, tg_adamw_defaults());
  tg_program *program = tg_compile(tape, find_gradient, 1, 1, &data.train);

  start_training(&run, adam, data.train.count);
  const tg_batches share = tg_shard_batches(replicas, run.batches);
  const tg_mark mark = tg_tape_mark(tape);
  for (int64_t step = tg_step_count(adam); step < run.steps; step++) {
    tg_tensor rows = tg_batch_indices(tape, share, step), own_loss = tg_full(tape, TG_F32, TG_NO_DIMS, 0);
    if (tg_numel(rows)) tg_run(program, &rows, &own_loss);
    const double loss = tg_average_gradients(replicas, tg_item(own_loss), tg_numel(rows));
    tg_set_learning_rate(adam, run.rate * tg_cosine_schedule(step, run.steps, 0));
    tg_step(adam);
    end_step(&run, loss, tg_numel(tg_batch_indices(tape, run.batches, step)));
    tg_tape_rewind(tape, mark);
  }
  tg_program_free(program);
  end_training(&run);

  if (rank == 0) test_and_export(&run, &data.test, classify);
  tg_replicas_free(replicas);
  MPI_Finalize();
  return close_run(&run);
}
