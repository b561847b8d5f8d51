// Reads the subscripts of tg_einsum.
#pragma once

#include "tapegrad/engine.h"

// A label is a letter, A to Z and then a to z, or one of the axes that "..." stands for.
enum { LETTERS = 52, LABELS = LETTERS + TG_MAX_RANK, MOST_OPERANDS = 64 };

// Sets of labels have a bit for each.
typedef uint64_t label_set;
static inline label_set only(int label) { return (label_set)1 << label; }

// The label of each axis of a tensor.
typedef struct {
  int count;
  uint8_t at[TG_MAX_RANK];
} label_list;

static inline label_set set_of(const label_list *list) {
  label_set set = 0;
  for (int i = 0; i < list->count; i++) set |= only(list->at[i]);
  return set;
}

typedef struct {
  label_list operands[MOST_OPERANDS], result;
  int64_t sizes[LABELS];  // an operand's axis has its label's size, or 1
} contraction;

// False, with the tape failed, unless the text is well formed and fits the operands.
bool tgi_read_subscripts(tg_tape *tape, const char *text, const tg_tensor *operands, int count, contraction *read);
