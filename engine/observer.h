// Watching a sweep. While one is watched, each input's share of a step is computed apart before it is added.
#pragma once

#include "engine/sweep.h"

typedef struct observer observer;
struct observer {
  // y's closure has turned `grad` into shares, which this may change. Their data is null where none is wanted.
  void (*stepped)(observer *self, const sweep *s, const node *y, const void *grad, const gradient *shares);
  // One share is about to be added to the adjoint of y's input, if that has one yet.
  void (*adding)(observer *self, const sweep *s, const node *y, int input, const void *grad, const void *share);
  observer *next;  // who watches after this one. Either function may be null.
};
