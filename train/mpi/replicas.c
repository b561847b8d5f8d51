// Data-parallel training, on the public interface alone.
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tapegrad/mpi.h"

// What is summed over the ranks: these, then a count for each parameter of the ranks that gave it a gradient, then
// each rank's count of random draws, and then all the gradients. The loss and the gradients are weighted by the rank's
// samples.
enum { FAILURES, SAMPLES, LOSS, HEADER };
enum { DRAWS_PARTS = 4, PART_BITS = 16 };  // an f32 holds each part exactly

struct tg_replicas {
  tg_tape *tape;
  MPI_Comm communicator;
  int rank, ranks;
  int param_count, count;
  tg_tensor *tensors;  // the parameters, then the states
  tg_dtype dtype;      // of the sums: f64 if any parameter is, or else f32
  int length;
  void *sums;
};

static bool is_well(const tg_replicas *r) { return tg_tape_status(r->tape) == TG_OK; }

static int64_t draws_index(const tg_replicas *r, int rank) {
  return HEADER + r->param_count + (int64_t)rank * DRAWS_PARTS;
}
static int64_t gradients_index(const tg_replicas *r) { return draws_index(r, r->ranks); }

// MPI returns an error only if the caller chose MPI_ERRORS_RETURN.
static bool succeeded(const tg_replicas *r, int code) {
  char text[MPI_MAX_ERROR_STRING] = "";
  int length;
  if (code == MPI_SUCCESS) return true;
  MPI_Error_string(code, text, &length);
  tg_tape_fail(r->tape, TG_ERROR_ARGUMENT, "MPI: %s", text);
  return false;
}

// ---- Joining ----

static void list_tensors(tg_replicas *r) {
  r->param_count = tg_params(r->tape, NULL, NULL, 0);
  r->count = r->param_count + tg_states(r->tape, NULL, NULL, 0);
  if (!r->param_count) {
    tg_tape_fail(r->tape, TG_ERROR_ARGUMENT, "replicas_new: the tape has no parameters; make them first");
    return;
  }
  r->tensors = calloc((size_t)r->count, sizeof *r->tensors);
  if (!r->tensors) return;
  tg_params(r->tape, NULL, r->tensors, r->param_count);
  tg_states(r->tape, NULL, r->tensors + r->param_count, r->count - r->param_count);
  int64_t length = gradients_index(r);
  for (int i = 0; i < r->param_count; i++) {
    length += tg_numel(r->tensors[i]);
    if (tg_dtype_of(r->tensors[i]) == TG_F64) r->dtype = TG_F64;
  }
  if (length > INT_MAX) {
    tg_tape_fail(r->tape, TG_ERROR_SHAPE, "replicas_new: %lld numbers are more than one MPI message holds",
                 (long long)length);
    return;
  }
  r->length = (int)length;
  r->sums = calloc((size_t)length, tg_dtype_size(r->dtype));
}

static uint64_t hashed(uint64_t hash, uint64_t value) { return (hash ^ value) * 0x100000001B3U; }

static uint64_t hash_of_model(const tg_replicas *r) {
  uint64_t hash = (uint64_t)r->param_count;
  for (int i = 0; is_well(r) && i < r->count; i++) {
    const tg_dims shape = tg_shape(r->tensors[i]);
    for (const char *c = tg_param_name(r->tensors[i]); *c; c++) hash = hashed(hash, (unsigned char)*c);
    hash = hashed(hashed(hash, tg_dtype_of(r->tensors[i])), (uint64_t)shape.count);
    for (int axis = 0; axis < shape.count; axis++) hash = hashed(hash, (uint64_t)shape.at[axis]);
  }
  return hash;
}

// Collective: whether every rank is well and has the same hash. A number is the same everywhere if no rank has a larger
// one, and none a larger complement.
static bool all_agree(const tg_replicas *r, uint64_t hash) {
  uint64_t most[] = {!is_well(r), hash, ~hash};
  if (!succeeded(r, MPI_Allreduce(MPI_IN_PLACE, most, 3, MPI_UINT64_T, MPI_MAX, r->communicator))) return false;
  if (most[0]) tg_tape_fail(r->tape, TG_ERROR_ARGUMENT, "replicas_new: another rank has an error");
  if (most[1] != ~most[2]) {
    tg_tape_fail(r->tape, TG_ERROR_ARGUMENT, "replicas_new: the ranks' models differ in names, shapes or types");
  }
  return is_well(r);
}

static bool broadcast(const tg_replicas *r, tg_tensor x) {
  const tg_mark mark = tg_tape_mark(r->tape);
  void *data;
  const tg_tensor copy = tg_zeros(r->tape, tg_dtype_of(x), tg_shape(x), &data);
  const size_t bytes = (size_t)tg_numel(x) * tg_dtype_size(tg_dtype_of(x));
  bool good = all_agree(r, 0);
  if (good && bytes) memcpy(data, tg_data(x), bytes);
  for (size_t done = 0; good && done < bytes; done += INT_MAX) {
    const int part = bytes - done < INT_MAX ? (int)(bytes - done) : INT_MAX;
    good = succeeded(r, MPI_Bcast((char *)data + done, part, MPI_BYTE, 0, r->communicator));
  }
  if (r->rank) tg_assign(x, copy);
  tg_tape_rewind(r->tape, mark);
  return good;
}

// Masks come from rank 0's seed and the rank's number, so rank 0's checkpoint has all that any rank needs for them.
static bool join_random_numbers(const tg_replicas *r) {
  tg_random_state state = tg_tape_random_state(r->tape);
  uint64_t most[] = {state.draws, r->rank ? 0 : state.mask_seed};
  if (!succeeded(r, MPI_Allreduce(MPI_IN_PLACE, most, 2, MPI_UINT64_T, MPI_MAX, r->communicator))) return false;
  tg_tape_set_random_state(r->tape, (tg_random_state){state.seed, most[0], most[1], (uint64_t)r->rank});
  return true;
}

tg_replicas *tg_replicas_new(tg_tape *tape, MPI_Comm communicator) {
  int started = 0, ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (!started || ended || communicator == MPI_COMM_NULL) {
    tg_tape_fail(tape, TG_ERROR_ARGUMENT, "replicas_new: it needs a communicator, between MPI_Init and MPI_Finalize");
    return NULL;
  }
  tg_replicas r = {tape, communicator, .dtype = TG_F32}, *kept = malloc(sizeof *kept);
  MPI_Comm_rank(communicator, &r.rank);
  MPI_Comm_size(communicator, &r.ranks);
  list_tensors(&r);
  if (!kept || !r.sums) tg_tape_fail(tape, TG_ERROR_MEMORY, "replicas_new: out of memory");
  bool good = all_agree(&r, hash_of_model(&r)) && kept && r.sums;
  for (int i = 0; good && i < r.count; i++) good = broadcast(&r, r.tensors[i]);
  if (good && join_random_numbers(&r)) return memcpy(kept, &r, sizeof r);
  free(r.sums);
  free(r.tensors);
  free(kept);
  return NULL;
}

void tg_replicas_free(tg_replicas *replicas) {
  if (!replicas) return;
  free(replicas->sums);
  free(replicas->tensors);
  free(replicas);
}

tg_batches tg_shard_batches(const tg_replicas *replicas, tg_batches batches) {
  if (replicas) {
    batches.shard = replicas->rank;
    batches.shards = replicas->ranks;
  }
  return batches;
}

// ---- Averaging ----

static char *sums_from(const tg_replicas *r, int64_t index) {
  return (char *)r->sums + (size_t)index * tg_dtype_size(r->dtype);
}

static double sum_at(const tg_replicas *r, int64_t index) {
  return r->dtype == TG_F64 ? ((double *)r->sums)[index] : ((float *)r->sums)[index];
}

static void set_sum(const tg_replicas *r, int64_t index, double value) {
  if (r->dtype == TG_F64) {
    ((double *)r->sums)[index] = value;
  } else {
    ((float *)r->sums)[index] = (float)value;
  }
}

static void pack_draws(const tg_replicas *r) {
  const uint64_t draws = tg_tape_random_state(r->tape).draws;
  for (int i = 0; i < DRAWS_PARTS; i++) set_sum(r, draws_index(r, r->rank) + i, (uint16_t)(draws >> PART_BITS * i));
}

// A rank with no samples draws no masks. All go on from the furthest, so they stay in step and none repeats a draw.
static void unpack_draws(const tg_replicas *r) {
  tg_random_state state = tg_tape_random_state(r->tape);
  for (int rank = 0; rank < r->ranks; rank++) {
    uint64_t draws = 0;
    for (int i = 0; i < DRAWS_PARTS; i++) draws |= (uint64_t)sum_at(r, draws_index(r, rank) + i) << PART_BITS * i;
    if (draws > state.draws) state.draws = draws;
  }
  tg_tape_set_random_state(r->tape, state);
}

static void pack(const tg_replicas *r, double loss, double samples) {
  const tg_mark mark = tg_tape_mark(r->tape);
  memset(r->sums, 0, (size_t)r->length * tg_dtype_size(r->dtype));
  pack_draws(r);
  set_sum(r, SAMPLES, samples);
  set_sum(r, LOSS, samples > 0 ? loss * samples : 0);
  int64_t at = gradients_index(r);
  for (int i = 0; i < r->param_count; at += tg_numel(r->tensors[i++])) {
    if (!tg_has_grad(r->tensors[i]) || samples <= 0) continue;
    const tg_tensor weighted = tg_mul_scalar(tg_cast(tg_grad(r->tensors[i]), r->dtype), samples);
    const size_t bytes = (size_t)tg_numel(weighted) * tg_dtype_size(r->dtype);
    if (bytes) memcpy(sums_from(r, at), tg_data(weighted), bytes);
    set_sum(r, HEADER + i, 1);
    tg_tape_rewind(r->tape, mark);
  }
  set_sum(r, FAILURES, !is_well(r));
}

static void unpack(const tg_replicas *r) {
  const tg_mark mark = tg_tape_mark(r->tape);
  int64_t at = gradients_index(r);
  for (int i = 0; i < r->param_count; at += tg_numel(r->tensors[i++])) {
    const tg_tensor x = r->tensors[i];
    if (sum_at(r, HEADER + i) > 0) {
      tg_set_grad(x, tg_div_scalar(tg_borrow(r->tape, r->dtype, tg_shape(x), sums_from(r, at)), sum_at(r, SAMPLES)));
    } else {
      tg_clear_grad(x);
    }
    tg_tape_rewind(r->tape, mark);
  }
}

double tg_average_gradients(tg_replicas *replicas, double loss, int64_t samples) {
  const tg_replicas *r = replicas;
  if (!r) return NAN;
  if (samples < 0)
    tg_tape_fail(r->tape, TG_ERROR_ARGUMENT, "average_gradients: %lld samples is negative", (long long)samples);
  pack(r, loss, (double)samples);
  MPI_Datatype type = r->dtype == TG_F64 ? MPI_DOUBLE : MPI_FLOAT;
  if (!succeeded(r, MPI_Allreduce(MPI_IN_PLACE, r->sums, r->length, type, MPI_SUM, r->communicator))) return NAN;
  unpack_draws(r);
  if (sum_at(r, FAILURES) > 0) tg_tape_fail(r->tape, TG_ERROR_ARGUMENT, "average_gradients: another rank has an error");
  if (sum_at(r, SAMPLES) <= 0) tg_tape_fail(r->tape, TG_ERROR_ARGUMENT, "average_gradients: no rank has any samples");
  if (is_well(r)) unpack(r);
  return is_well(r) ? sum_at(r, LOSS) / sum_at(r, SAMPLES) : NAN;
}
