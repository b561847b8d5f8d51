// Derivatives, checks and explanations.
#pragma once

#include "tapegrad/check.h"
#include "tapegrad/custom.h"
#include "tapegrad/derivatives.h"
#include "tapegrad/explain.h"
