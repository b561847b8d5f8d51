// The passes that improve a plan, in their order. Each takes time linear in its length, and fails the tape if memory
// runs out.
#pragma once

#include "program/plan.h"

void tgi_merge_repeats(plan *p);      // computes a repeated value once
void tgi_read_through(plan *p);       // lets steps read a copy's source in its place
void tgi_drop_unused(plan *p);        // drops what no output or effect needs
void tgi_fold_into_weights(plan *p);  // lets a layer scale and shift its own channels
void tgi_write_through(plan *p);      // lets steps write a copy's destination in place of its source
void tgi_accumulate(plan *p);         // lets a step add to a sum, in place of a step that adds its result
void tgi_hand_over_results(plan *p);  // lets steps write outputs and gradients where they will stay
void tgi_fuse_maps(plan *p);          // gathers maps into steps that go block by block
void tgi_place_buffers(plan *p);      // gives buffers places in the arena, by when they are in use

// What a step does, apart from which buffers it does it to; and its operation's arguments.
uint64_t tgi_hash_work(const plan_step *s);
uint64_t tgi_hash_capture(const plan_step *s);

// "matmul", "tg_step": for listings and messages.
const char *tgi_step_name(const plan_step *s);
