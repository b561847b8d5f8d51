// Layers, optimisers, batches and files.
#pragma once

#include "tapegrad/files.h"

#include "tapegrad/optimizers.h"
