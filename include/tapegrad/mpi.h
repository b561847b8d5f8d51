// Data-parallel training over MPI. This is a library of its own, tapegrad_mpi, and tapegrad.h does not include it.
//
// Every rank builds the same model and takes the same steps, each on its share of a batch. The caller starts and ends
// MPI. A collective call must be made by every rank, also by one whose tape has an error: it then fails on all of
// them, and none is left waiting.
#pragma once

#include <mpi.h>

#include "tapegrad.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_replicas tg_replicas;

// Collective. Joins the ranks' tapes, and gives every parameter and state now on them the value that it has on rank 0.
// From then on each rank draws dropout masks of its own, from rank 0's seed; other draws follow each tape's own seed.
// Null on failure: TG_ERROR_ARGUMENT if MPI is not running, there are no parameters, or the ranks differ in names,
// shapes or types. It holds one more copy of the parameters, outside the tape's memory limit.
tg_replicas *tg_replicas_new(tg_tape *tape, MPI_Comm communicator);
// Not collective. May come before or after tg_tape_free.
void tg_replicas_free(tg_replicas *replicas);

// `batches`, cut down to this rank's share of each batch. A share is empty if there are more ranks than samples.
tg_batches tg_shard_batches(const tg_replicas *replicas, tg_batches batches);

// Collective, and one all-reduce. After tg_backward of a mean `loss` over this rank's `samples` samples, replaces each
// parameter's gradient with the mean over all ranks' samples, and returns the mean loss (NaN on error). A rank with no
// samples passes 0, and its loss and gradients are ignored. A parameter that has a gradient on no rank keeps none.
// States, such as batch norm's, stay each rank's own. The ranks' counts of random draws are made level.
double tg_average_gradients(tg_replicas *replicas, double loss, int64_t samples);

TG_END_DECLARATIONS
