// Constants that both the kernels and the recorded slopes use, beside those of <math.h>.
#pragma once

#include <math.h>

#define INVERSE_SQRT_2_PI 0.398942280401432677940

// gelu_tanh takes the tanh of GELU_LINEAR x + GELU_CUBIC x^3: sqrt(2 / pi), and 0.044715 times that.
#define GELU_LINEAR 0.797884560802865355880
#define GELU_CUBIC 0.0356774081363001248882
