// Derivatives, checks and explanations.
#pragma once

#include "tapegrad/derivatives.h"
