// The first half of a story: which nodes it shows, what they are called and how they are joined.
#pragma once

#include "grad/explain/formula.h"
#include "grad/explain/story.h"

// Of an operation with more inputs than this, the rest are not listed.
enum { MOST_LISTED_INPUTS = 128 };

// What is known of each node up to y.
typedef struct {
  uint32_t number;  // the 7 of "v7"; 0 if y does not depend on it
  int entry;        // -1 if it has none of its own
  int fold_edge;    // its edge into the fold, or -1
  int first_edge;   // of a shown operation: its edges follow in the order of its listed inputs
} place;

typedef struct {
  story *story;
  vocabulary vocabulary;
  place *places;
  uint32_t last_node;                  // y
  int fold;                            // the fold's entry, or -1
  uint32_t first_folded, last_folded;  // the operations between these two nodes, inclusive
} outline;

// Fills the story's entries and edges, and makes room for its contributions. The caller gives back o->places.
bool tgi_outline(story *s, const node *y, outline *o);

// Whether the story has an edge for this input of a shown operation.
bool tgi_is_listed(const outline *o, const node *y, int input);

// "dx" for "x", and "d(loss)" for a longer name.
const char *tgi_adjoint_name(words *w, const char *name);
