// Checks the operations behind a result, one at a time.
#pragma once

#include "grad/check/session.h"

// Every node from `boundary` on that passes on a gradient from y, oldest first.
void tgi_check_graph(check *c, const node *y, uint32_t boundary);

// The result of a block's inner nodes, recorded again at the end of the tape. Null if the tape has failed.
const node *tgi_open_block(tg_tape *tape, const node *whole);
