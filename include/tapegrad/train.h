// Layers, optimisers, batches and files.
#pragma once

#include "tapegrad/charts.h"
#include "tapegrad/csv.h"
#include "tapegrad/files.h"
#include "tapegrad/layers.h"
#include "tapegrad/optimizers.h"
#include "tapegrad/training.h"
