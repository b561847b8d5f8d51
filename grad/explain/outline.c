#include "grad/explain/outline.h"

#include <inttypes.h>
#include <string.h>

#include "engine/label.h"
#include "grad/explain/notes.h"

enum { MOST_UNFOLDED = 120, KEPT_AT_EACH_END = 30, MOST_FOLDED_VARIABLES = 32 };
enum { NO_ENTRY = -1, WANTS_ENTRY = -2 };

// A random tensor is an input like any other.
static bool is_computed(const node *n) { return n->op && !(n->input_count == 1 && tgi_is_operation(n->in[0], "draw")); }

static entry_kind kind_of(const node *n) {
  return is_computed(n) ? ENTRY_OPERATION : n->needs_grad ? ENTRY_VARIABLE : ENTRY_CONSTANT;
}

static bool is_inline(const outline *o, const node *n) {
  return tgi_is_unspoken(n) || tgi_is_plain_number(o->story->words.tape, n);
}

bool tgi_is_listed(const outline *o, const node *y, int input) {
  return input < MOST_LISTED_INPUTS && !is_inline(o, y->in[input]);
}

const char *tgi_adjoint_name(words *w, const char *name) {
  const bool is_short = *name && !name[1 + strspn(name + 1, "0123456789")];
  return tgi_say(w, is_short ? "d%s" : "d(%s)", name);
}

static const char *name_of(void *context, const node *n) {
  const outline *o = context;
  words *w = &o->story->words;
  if (n->index > o->last_node) return "saved";
  const place *at = &o->places[n->index];
  if (at->entry >= 0) return o->story->entries[at->entry].name;
  const char *given = tgi_label_of(w->tape, n);
  if (given && *given) return tgi_say_label(w, given);
  static const char LETTERS[] = {[ENTRY_CONSTANT] = 'c', [ENTRY_VARIABLE] = 'x', [ENTRY_OPERATION] = 'v'};
  return at->number ? tgi_say(w, "%c%" PRIu32, LETTERS[kind_of(n)], at->number) : "saved";
}

// Numbers the nodes that y depends on, each kind by itself, and returns how many are operations.
static uint32_t number_nodes(const outline *o, const node *y) {
  const tg_tape *tape = o->story->words.tape;
  for (uint32_t index = 0; index <= y->index; index++) o->places[index] = (place){index == y->index, NO_ENTRY, -1, -1};
  for (uint32_t index = y->index; index > 0; index--) {
    const node *n = node_at(tape, index);
    for (int i = 0; o->places[index].number && i < n->input_count; i++) {
      if (!o->places[n->in[i]->index].number && !is_inline(o, n->in[i])) o->places[n->in[i]->index].number = 1;
    }
  }
  uint32_t counts[ENTRY_FOLD] = {0};
  for (uint32_t index = 1; index <= y->index; index++) {
    if (o->places[index].number) o->places[index].number = ++counts[kind_of(node_at(tape, index))];
  }
  return counts[ENTRY_OPERATION];
}

// Chooses the operations at the two ends, the leaves that they use and a few more variables. Returns the most edges
// that they can have.
static int choose_nodes(outline *o, const node *y, uint32_t operations, int *chosen) {
  story *s = o->story;
  int edges = 0, folded_variables = 0;
  o->places[y->index].entry = WANTS_ENTRY;
  for (uint32_t index = y->index; index > 0; index--) {
    const node *n = node_at(s->words.tape, index);
    place *at = &o->places[index];
    if (!at->number) continue;
    const bool at_an_end = at->number <= KEPT_AT_EACH_END || at->number > operations - KEPT_AT_EACH_END;
    if (is_computed(n) && operations > MOST_UNFOLDED && !at_an_end) {
      if (!o->last_folded) o->last_folded = index;
      o->first_folded = index;
    } else if (is_computed(n)) {
      at->entry = WANTS_ENTRY;
      for (int i = 0; i < n->input_count; i++) {
        if (!tgi_is_listed(o, n, i)) continue;
        edges++;
        if (!is_computed(n->in[i])) o->places[n->in[i]->index].entry = WANTS_ENTRY;
      }
    } else if (n->needs_grad && at->entry == NO_ENTRY) {
      if (folded_variables++ < MOST_FOLDED_VARIABLES) at->entry = WANTS_ENTRY;
      s->unlisted_variables += at->entry == NO_ENTRY;
    }
    *chosen += at->entry == WANTS_ENTRY;
  }
  return edges + *chosen;
}

static bool is_same_number(const node *a, const node *b) {
  const bool both_constant = a && kind_of(a) == ENTRY_CONSTANT && kind_of(b) == ENTRY_CONSTANT;
  return both_constant && numel_of(a) == 1 && numel_of(b) == 1 &&
         tgi_read(data_of(a), a->dtype, 0) == tgi_read(data_of(b), b->dtype, 0);
}

// Labels may repeat, as in a loop: the second "h" becomes "h#2". A named number such as "1/ln 10" needs no count.
static const char *distinct_name(story *s, const node *n, const char *name) {
  const size_t length = strlen(name);
  int uses = 1;
  for (int i = 0; i < s->entry_count; i++) {
    const char *other = s->entries[i].name;
    uses += !is_same_number(s->entries[i].node, n) && strncmp(other, name, length) == 0 &&
            (!other[length] || other[length] == '#');
  }
  return uses == 1 ? name : tgi_say(&s->words, "%s#%d", name, uses);
}

static int add_edge(story *s, int from, int to) {
  s->edges[s->edge_count] = (edge){from, to, -1};
  return s->edge_count++;
}

static void add_entry(outline *o, const node *n) {
  story *s = o->story;
  entry made = {kind_of(n), n, distinct_name(s, n, name_of(o, n))};
  made.adjoint_name = tgi_adjoint_name(&s->words, made.name);
  made.formula = is_computed(n) ? tgi_value_formula(&o->vocabulary, n) : NULL;
  made.value = tgi_say_tensor(&s->words, data_of(n), n->dtype, shape_of(n));
  made.note = tgi_value_note(&o->vocabulary, n);
  made.warns = made.note != NULL;
  o->places[n->index].first_edge = s->edge_count;
  for (int i = 0; i < n->input_count; i++) {
    const int from = o->places[n->in[i]->index].entry;
    if (!tgi_is_listed(o, n, i)) continue;
    add_edge(s, from >= 0 ? from : o->fold, s->entry_count);
    made.note = tgi_say_lines(&s->words, made.note, tgi_broadcast_note(&o->vocabulary, n, i, false));
  }
  o->places[n->index].entry = s->entry_count;
  s->entries[s->entry_count++] = made;
}

static void add_fold(outline *o) {
  story *s = o->story;
  const uint32_t first = o->places[o->first_folded].number, last = o->places[o->last_folded].number;
  o->fold = s->entry_count++;
  s->entries[o->fold] = (entry){.kind = ENTRY_FOLD,
                                .name = tgi_say(&s->words, "v%" PRIu32 " ... v%" PRIu32, first, last),
                                .formula = tgi_say(&s->words, "%" PRIu32 " operations, folded", last - first + 1)};
  for (uint32_t index = o->first_folded; index <= o->last_folded; index++) {
    const node *n = node_at(s->words.tape, index);
    for (int i = 0; o->places[index].number && i < n->input_count; i++) {
      place *used = &o->places[n->in[i]->index];
      if (used->entry >= 0 && used->fold_edge < 0) used->fold_edge = add_edge(s, used->entry, o->fold);
    }
  }
}

bool tgi_outline(story *s, const node *y, outline *o) {
  tg_tape *tape = s->words.tape;
  *o = (outline){s, {&s->words, name_of, o}, tgi_pool_take(tape, (int64_t)y->index + 1, sizeof(place)), .fold = -1};
  if (!o->places) return false;
  o->last_node = y->index;
  int chosen = 0;
  const int most_edges = choose_nodes(o, y, number_nodes(o, y), &chosen);
  s->entries = tgi_pool_take(tape, chosen + 1, sizeof *s->entries);
  s->edges = tgi_pool_take(tape, most_edges, sizeof *s->edges);
  s->contributions = tgi_pool_take(tape, most_edges, sizeof *s->contributions);
  for (uint32_t index = 1; index <= y->index && !failed(tape); index++) {
    if (o->places[index].entry == WANTS_ENTRY) add_entry(o, node_at(tape, index));
    if (index == o->last_folded) add_fold(o);
  }
  return !failed(tape);
}
