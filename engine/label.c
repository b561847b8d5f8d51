#include "engine/label.h"

#include <string.h>

#include "engine/source.h"
#include "engine/trace.h"
#include "engine/variable.h"

typedef struct label {
  uint32_t index;
  char *text;  // from the pool; null once removed
} label;

// The first label whose node is `index` or later.
static uint32_t find(const tg_tape *tape, uint32_t index) {
  uint32_t low = 0, high = tape->label_count;
  while (low < high) {
    const uint32_t middle = low + (high - low) / 2;
    if (tape->labels[middle].index < index) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static label *find_or_insert(tg_tape *tape, uint32_t index) {
  const uint32_t at = find(tape, index);
  if (at < tape->label_count && tape->labels[at].index == index) return &tape->labels[at];
  if (tape->label_count == tape->label_capacity) {
    const uint32_t capacity = tape->label_capacity + tape->label_capacity / 2 + 8;
    label *labels = tgi_pool_take(tape, capacity, sizeof(label));
    if (!labels) return NULL;
    if (tape->labels) memcpy(labels, tape->labels, tape->label_count * sizeof(label));
    tgi_pool_give(tape, tape->labels);
    tape->labels = labels;
    tape->label_capacity = capacity;
  }
  memmove(tape->labels + at + 1, tape->labels + at, (tape->label_count++ - at) * sizeof(label));
  tape->labels[at] = (label){index, NULL};
  return &tape->labels[at];
}

tg_tensor tg_label(tg_tensor x, const char *text) {
  ENTER(x.tape);
  label *entry = node_of(x.tape, x) ? find_or_insert(x.tape, x.index) : NULL;
  if (!entry) return invalid(x.tape);
  char *copy = NULL;
  if (text) {
    const size_t bytes = strlen(text) + 1;
    copy = tgi_pool_take(x.tape, 1, bytes);
    if (!copy) return invalid(x.tape);
    memcpy(copy, text, bytes);
  }
  tgi_pool_give(x.tape, entry->text);
  entry->text = copy;
  if (x.tape->modes.trace) x.tape->modes.trace->labels(x.tape->modes.trace, node_at(x.tape, x.index), text);
  return x;
}

const char *tgi_label_of(const tg_tape *tape, const node *n) {
  const uint32_t at = find(tape, n->index);
  if (at < tape->label_count && tape->labels[at].index == n->index && tape->labels[at].text) {
    return tape->labels[at].text;
  }
  return owns_variable(n) ? variable_of(n)->name : NULL;
}

node_text tgi_describe(const tg_tape *tape, const node *n) {
  node_text result;
  const char *name = tgi_label_of(tape, n), *kind = n->op ? n->op->name : variable_of(n) ? "a variable" : "a constant";
  const source_line line = tgi_source_line(n->op ? n->caller : NULL);
  char origin[160];
  snprintf(origin, sizeof origin, "%.60s%s%s", kind, *line.text ? ", " : "", line.text);
  if (name) {
    snprintf(result.text, sizeof result.text, "\"%.120s\" (tensor %u%s%s)", name, n->index, n->op ? ", " : "",
             n->op ? origin : "");
  } else {
    snprintf(result.text, sizeof result.text, "tensor %u (%s)", n->index, origin);
  }
  return result;
}

void tgi_drop_labels(tg_tape *tape, uint32_t first_node) {
  while (tape->label_count && tape->labels[tape->label_count - 1].index >= first_node) {
    tgi_pool_give(tape, tape->labels[--tape->label_count].text);
  }
}

void tgi_free_labels(tg_tape *tape) {
  tgi_drop_labels(tape, 0);
  tgi_pool_give(tape, tape->labels);
}
