// Names for nodes. Few nodes have one, so they are kept beside the tape.
#pragma once

#include "engine/call.h"

// The node's label, or else its name as a parameter or state, or else null.
const char *tgi_label_of(const tg_tape *tape, const node *n);

// For messages: `"fc1.weight" (tensor 3)`, `tensor 7 (matmul, model.c:42)` or `"h" (tensor 8, relu, model.c:43)`.
typedef struct {
  char text[320];
} node_text;
node_text tgi_describe(const tg_tape *tape, const node *n);

void tgi_drop_labels(tg_tape *tape, uint32_t first_node);
void tgi_free_labels(tg_tape *tape);
