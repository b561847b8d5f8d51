// Names for nodes. Few nodes have one, so they are kept beside the tape.
#pragma once

#include "engine/tape.h"

// The node's label, or else its name as a parameter or state, or else null.
const char *tgi_label_of(const tg_tape *tape, const node *n);

// For messages: `"fc1.weight" (tensor 3)`, or `tensor 7 (matmul)`.
typedef struct {
  char text[160];
} node_text;
node_text tgi_describe(const tg_tape *tape, const node *n);

void tgi_drop_labels(tg_tape *tape, uint32_t first_node);
void tgi_free_labels(tg_tape *tape);
