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
  errors_reach_every_rank();
  MPI_Finalize();
}
