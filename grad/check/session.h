// One run of a public check: what it has found so far, and the state of the tape that it must put back.
//
// The checker's other parts, from the bottom up:
//   check_subject      a function under test, and the ways in which its gradient is computed
//   check_trial        one input of a subject: its values, and the gradients claimed for it
//   check_differences  the numerical derivative along a direction, with its error
//   check_judge        whether a claim is wrong, beyond all rounding and kinks
//   check_search       which directions and elements to try
//   check_diagnosis    the fault in words
//   check_graph        the operations behind a result
//   check_dependence   whether a tape holds all of a function
#pragma once

#include "engine/operation.h"
#include "tapegrad/check.h"

enum { NOTE_BYTES = 512, HIGHEST_ORDER = 4 };

typedef struct {
  tg_tape *tape;
  tg_check_options options;
  tg_check_report report;  // TG_CHECK_PASSED for as long as the check goes on
  random_stream draws;     // the check's own random numbers

  int64_t operations, exempt;
  int order_reached;       // below the one asked for, if some derivative does not exist
  double resolution;       // the widest relative error among the differences that a pass rests on
  bool saw_non_finite;     // some closure gave inf or NaN
  char doubt[NOTE_BYTES];  // the first reason why a pass would be inconclusive
  char note[NOTE_BYTES];   // the first remark that goes with any verdict

  struct {
    uint32_t count;
    random_stream random;
    tape_modes modes;
    bool usable;
  } before;
} check;

// False if the check is over already, for a bad tape or bad options.
bool tgi_begin_check(check *c, tg_tape *tape, tg_check_options options);
// Settles the verdict and restores the tape. An error on the tape becomes the report's.
tg_check_report tgi_end_check(check *c);

static inline bool goes_on(const check *c) { return c->report.verdict == TG_CHECK_PASSED && !failed(c->tape); }

// Clears an error that only says "this cannot be computed". False if there is none, or memory ran out.
bool tgi_forgive(tg_tape *tape);

// The tape's error, without the name of the check that met it.
const char *tgi_cause(const tg_tape *tape);

// Adds to the text in a char array, as far as it fits.
void tgi_append(char *text, size_t capacity, const char *format, ...) __attribute__((format(printf, 3, 4)));
#define APPEND(array, ...) tgi_append(array, sizeof(array), __VA_ARGS__)
#define SAY_ONCE(array, ...) ((array)[0] ? (void)0 : APPEND(array, __VA_ARGS__))

// Fills `values` with numbers of either sign and sizes from `low` to twice that.
void tgi_draw_signed(check *c, double *values, int64_t count, double low);

// Zeroed room that lasts until the tape is cut back. Null if the tape has failed, or fails now.
void *tgi_working_room(tg_tape *tape, int64_t count, size_t element_size);

// For messages: `my_log10 (node 7, model.c:42)`.
typedef struct {
  char text[280];
} place_text;
place_text tgi_place_of(const tg_tape *tape, const node *n);
