// Each rank trains a model alone and again as one of the replicas, and the two must agree. Criterion forks, which MPI
// does not allow, so this is a plain program.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tapegrad/mpi.h"

// Batches of 7, 7, 7 and 1: shares are uneven, and in the last batch all but one are empty.
enum { SAMPLES = 22, BATCH = 7, STEPS = 12, PARAMS = 6 };

static int rank;

#define REQUIRE(condition) require(condition, #condition, __LINE__)
static void require(bool holds, const char *condition, int line) {
  if (holds) return;
  fprintf(stderr, "rank %d, line %d: %s\n", rank, line, condition);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

typedef struct {
  tg_tape *tape;
  tg_tensor x, y, first_only, state;
  tg_layer fc1, fc2;
} model;

static model make_model(tg_dtype dtype, int seed, int hidden) {
  model m = {tg_tape_new()};
  m.x = tg_normal(m.tape, dtype, TG_DIMS(SAMPLES, 4), 0, 1);
  m.y = tg_uniform(m.tape, TG_I64, TG_DIMS(SAMPLES), 0, 3);
  tg_tape_seed(m.tape, (uint64_t)seed);
  m.fc1 = tg_linear_layer(m.tape, "fc1", 4, hidden, (tg_layer_options){dtype});
  m.fc2 = tg_linear_layer(m.tape, "fc2", hidden, 3, (tg_layer_options){dtype});
  m.first_only = tg_param("first_only", tg_full(m.tape, dtype, TG_NO_DIMS, 1));
  tg_param("unused", tg_full(m.tape, dtype, TG_DIMS(2), 1));  // weight decay would show if it got a gradient of 0
  m.state = tg_state("state", tg_full(m.tape, TG_I64, TG_NO_DIMS, seed));
  return m;
}

// Only sample 0 involves first_only, so only one rank has its gradient, and only in some steps.
static double learn(const model *m, tg_tensor rows) {
  if (!tg_numel(rows)) return NAN;
  const tg_tensor hidden = tg_tanh(tg_linear(tg_index_select(m->x, 0, rows), m->fc1.weight, m->fc1.bias));
  tg_tensor loss = tg_cross_entropy(tg_linear(hidden, m->fc2.weight, m->fc2.bias), tg_index_select(m->y, 0, rows));
  if (tg_item(tg_min(rows)) == 0) loss = tg_add(loss, tg_div_scalar(tg_square(m->first_only), (double)tg_numel(rows)));
  tg_backward(loss);
  return tg_item(loss);
}

static void matches_one_process(tg_dtype dtype, double tolerance) {
  const model alone = make_model(dtype, 1, 5), shared = make_model(dtype, 1 + rank, 5);
  tg_replicas *replicas = tg_replicas_new(shared.tape, MPI_COMM_WORLD);
  REQUIRE(replicas && tg_item(shared.state) == 1);
  const tg_sgd_options options = {0.3, 0.9, 0.01};  // unlike Adam, SGD shows a gradient that is wrongly scaled
  tg_optimizer *alone_sgd = tg_sgd(alone.tape, options), *shared_sgd = tg_sgd(shared.tape, options);
  const tg_batches batches = {SAMPLES, BATCH};
  for (int step = 0; step < STEPS; step++) {
    const double expected = learn(&alone, tg_batch_indices(alone.tape, batches, step));
    const tg_tensor rows = tg_batch_indices(shared.tape, tg_shard_batches(replicas, batches), step);
    REQUIRE(tg_numel(rows) < BATCH);
    REQUIRE(fabs(tg_average_gradients(replicas, learn(&shared, rows), tg_numel(rows)) - expected) < tolerance);
    REQUIRE(tg_step(alone_sgd) == TG_OK && tg_step(shared_sgd) == TG_OK);
  }
  tg_tensor expected[PARAMS], found[PARAMS];
  REQUIRE(tg_params(alone.tape, NULL, expected, PARAMS) == PARAMS &&
          tg_params(shared.tape, NULL, found, PARAMS) == PARAMS);
  double worst = 0;
  for (int i = 0; i < PARAMS; i++) {
    const tg_tensor copy = tg_constant(shared.tape, dtype, tg_shape(expected[i]), tg_data(expected[i]));
    const double difference = tg_item(tg_max(tg_abs(tg_sub(found[i], copy))));
    REQUIRE(difference < tolerance);
    worst = fmax(worst, difference);
  }
  if (rank == 0) printf("%s: the largest difference from one process is %.2g\n", tg_dtype_name(dtype), worst);
  tg_optimizer_free(alone_sgd);
  tg_optimizer_free(shared_sgd);
  tg_tape_free(alone.tape);
  tg_tape_free(shared.tape);
  tg_replicas_free(replicas);
}

// How many ranks have this rank's value.
static int ranks_that_share(double value) {
  enum { MOST_RANKS = 8 };
  double all[MOST_RANKS];
  int ranks, count = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  REQUIRE(ranks <= MOST_RANKS);
  MPI_Allgather(&value, 1, MPI_DOUBLE, all, 1, MPI_DOUBLE, MPI_COMM_WORLD);
  for (int i = 0; i < ranks; i++) count += all[i] == value;
  return count;
}

static void only_masks_differ(void) {
  const model m = make_model(TG_F64, 1, 5);
  tg_replicas *replicas = tg_replicas_new(m.tape, MPI_COMM_WORLD);
  int ranks;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int round = 0; round < 2; round++) {
    REQUIRE(ranks_that_share(tg_item(tg_sum(tg_dropout(m.x, 0.5, true)))) == 1);
    REQUIRE(ranks_that_share(tg_item(tg_sum(tg_attention(m.x, m.x, m.x, (tg_attention_options){.dropout = 0.5})))) ==
            1);
    if (rank == round) tg_dropout(m.x, 0.5, true);
    tg_average_gradients(replicas, 1, 1);
    REQUIRE(ranks_that_share(tg_item(tg_normal(m.tape, TG_F64, TG_NO_DIMS, 0, 1))) == ranks);
    REQUIRE(ranks_that_share(tg_item(tg_select(tg_randperm(m.tape, 10000), 0, 0))) == ranks);
    tg_tape_seed(m.tape, 9);
  }
  tg_replicas_free(replicas);
  tg_tape_free(m.tape);
}

// Trains with dropout from the file, if `resumes`, or else from the start and saving on the way. Returns the last loss.
static double train_with_dropout(const char *path, bool resumes) {
  const model m = make_model(TG_F32, resumes ? 7 : 1 + rank, 5);
  tg_replicas *replicas = tg_replicas_new(m.tape, MPI_COMM_WORLD);
  tg_optimizer *adam = tg_adamw(m.tape, tg_adamw_defaults());
  if (resumes) tg_load_training(m.tape, &adam, 1, path);
  double loss = NAN;
  for (int64_t step = tg_step_count(adam); step < STEPS; step++) {
    const tg_tensor rows = tg_batch_indices(m.tape, tg_shard_batches(replicas, (tg_batches){SAMPLES, BATCH}), step);
    model dropped = m;
    if (tg_numel(rows)) dropped.x = tg_dropout(m.x, 0.5, true);
    loss = tg_average_gradients(replicas, learn(&dropped, rows), tg_numel(rows));
    REQUIRE(tg_step(adam) == TG_OK);
    if (step == 5 && rank == 0) tg_save_training(m.tape, &adam, 1, path);
  }
  tg_optimizer_free(adam);
  tg_replicas_free(replicas);
  tg_tape_free(m.tape);
  return loss;
}

static void every_rank_resumes_from_the_first_ones_file(const char *path) {
  const double unbroken = train_with_dropout(path, false);
  REQUIRE(train_with_dropout(path, true) == unbroken);
}

static bool took_error(tg_tape *tape, const char *words) {
  const bool found = strstr(tg_tape_error(tape), words);
  tg_tape_clear_error(tape);
  return found;
}

static void errors_reach_every_rank(void) {
  const model different = make_model(TG_F32, 1, 5 + rank), m = make_model(TG_F32, 1, 5);
  tg_tape_on_error(different.tape, NULL, NULL);
  tg_tape_on_error(m.tape, NULL, NULL);
  REQUIRE(!tg_replicas_new(different.tape, MPI_COMM_WORLD) && took_error(different.tape, "models differ"));
  REQUIRE(!tg_replicas_new(m.tape, MPI_COMM_NULL) && took_error(m.tape, "communicator"));
  if (rank == 1) tg_reshape(m.x, TG_DIMS(1));
  REQUIRE(!tg_replicas_new(m.tape, MPI_COMM_WORLD) && took_error(m.tape, rank == 1 ? "reshape" : "another rank"));

  tg_replicas *replicas = tg_replicas_new(m.tape, MPI_COMM_WORLD);
  if (rank == 1) tg_reshape(m.x, TG_DIMS(1));
  REQUIRE(isnan(tg_average_gradients(replicas, 1, 1)) && took_error(m.tape, rank == 1 ? "reshape" : "another rank"));
  REQUIRE(isnan(tg_average_gradients(replicas, 1, 0)) && took_error(m.tape, "no rank has any samples"));
  tg_optimizer *sgd = tg_sgd(m.tape, tg_sgd_defaults());
  tg_set_grad(m.first_only, tg_full(m.tape, TG_F32, TG_NO_DIMS, rank == 1 ? NAN : 1));
  REQUIRE(tg_average_gradients(replicas, 2, 3) == 2 && tg_step(sgd) == TG_ERROR_NOT_FINITE);
  tg_optimizer_free(sgd);
  tg_replicas_free(replicas);
  tg_tape_free(different.tape);
  tg_tape_free(m.tape);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  matches_one_process(TG_F64, 1e-13);
  matches_one_process(TG_F32, 1e-5);
  only_masks_differ();
  every_rank_resumes_from_the_first_ones_file(argc > 1 ? argv[1] : "replicas_check.safetensors");
  errors_reach_every_rank();
  MPI_Finalize();
}
