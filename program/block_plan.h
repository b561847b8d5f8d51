// How a run of maps is cut into blocks. A block is a box: `rows` places along one axis, and all of the later axes.
#pragma once

#include "engine/walk.h"
#include "program/blocks.h"

typedef enum {
  IN_PLACE,  // its elements in a block lie together
  REPEATED,  // they are all one
  STAGED,    // they are copied to or from a slot
  IN_SLOT,   // they are nowhere else
  BY_STRIDE  // a copy or a sum follows the strides itself
} access_mode;

typedef struct {
  const operand *of;
  access_mode mode;
  int slot;
  bool is_steady;   // no member writes it, so a slot that has it need not be filled again
  size_t in_call;   // for a rule: where its address goes, in bytes
  row_walk *rows;   // of a full block, if it is staged by rows of reals
  tg_dims strides;  // along the axes
} block_access;

typedef struct {
  const plan_step *step;
  block_access *accesses;  // one for each operand
  rule_kernel kernel;
  kernel_call call;
  int first_summed, end_summed;  // axes
  int64_t partials;              // where a tile's partial sums start; or -1 if each block has whole sums
} block_member;

enum { MOST_SLOTS = MOST_MEMBERS * (MAX_OPERANDS + 3) };

struct blocks {
  tg_dims axes;
  int cut;                 // the axis that is cut into rows
  int64_t rows, inner;     // in a full block; and the elements in each
  int64_t in_line, count;  // of blocks: along that axis, and in all
  int64_t in_tile, tiles;
  int64_t partials;  // for each tile
  int slots;
  size_t slot_bytes;
  block_member *members;
  int member_count;
};

static inline int64_t sums_in(const operand *result) {
  return (int64_t)(result->buffer->bytes / size_of(result->dtype));
}
