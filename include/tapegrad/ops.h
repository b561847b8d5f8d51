// Every operation. Types promote as in PyTorch, and integer arguments of float functions give f32.
#pragma once

#include "tapegrad/elementwise.h"
#include "tapegrad/linear.h"
#include "tapegrad/losses.h"
#include "tapegrad/network.h"
#include "tapegrad/normalization.h"
#include "tapegrad/reductions.h"
#include "tapegrad/shapes.h"
