// What attention's kernels are asked to do.
#pragma once

#include "engine/operation.h"
#include "ops/nn/dropout.h"

enum { QUERY, KEY, VALUE, MASK, DRAWN, ATTENTION_INPUTS };
enum { WIDEST_PANEL = 32 };  // of any instruction set

typedef struct {
  int64_t causal;
  double scale, dropout;
  void *weights;  // [heads, panels of queries, keys, PANEL], or null if they are not saved
} attention_settings;

typedef struct {
  attention_settings settings;
  dropout_mask dropout;
  int64_t heads;  // the product of the leading sizes, which q, k and v share
  int64_t queries, keys, dim, values;
  const void *in[ATTENTION_INPUTS];  // the mask may be null
  tg_dims scores, mask_strides;      // [..., queries, keys], and how to read the mask in that shape

  void *result;                     // or in the reverse pass, its gradient
  gradient into[ATTENTION_INPUTS];  // the mask's is in the shape of the scores, and is only stored
} attention_call;
