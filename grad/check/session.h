// One run of a public check: what it has found so far, and the state of the tape that it must put back.
//
// The checker's other parts, from the bottom up:
//   subject, claims  a function under test, and the ways in which its gradient is computed
//   noise            how much noisier than its type a user's forward function is
//   trial            one input of a subject: its values, and the gradients claimed for it
//   differences      the numerical derivative along a direction, with its error
//   judge, confirm   whether a claim is wrong, beyond all rounding and kinks
//   diagnosis        the fault in words
//   linearity        whether a user's gradient scales with the upstream one
//   evidence         for each element, the smallest error that would have been noticed
//   parts            blocks of an input that have results of their own, and so are judged apart in one measurement
//   probe, search    measurements of groups and of single elements, and which to take
//   tape, function   the checks of a graph, and from end to end; `dependence` tells whether a tape holds all of one
//   kernel           the check of plain arrays, which calls them through `harness` and tests their `conduct`
#pragma once

#include "engine/operation.h"
#include "tapegrad/check.h"

enum { NOTE_BYTES = 512, HIGHEST_ORDER = 4, MOST_FAULTS = 16 };

typedef struct {
  tg_tape *tape;
  tg_check_options options;
  tg_check_report report;  // TG_CHECK_PASSED until something is found
  random_stream draws;     // the check's own random numbers

  int64_t operations, exempt;
  int order_reached;       // below the one asked for, if some derivative does not exist
  bool saw_non_finite;     // some closure gave inf or NaN
  char doubt[NOTE_BYTES];  // the first reason why a pass would be inconclusive
  char note[NOTE_BYTES];   // the first remark that goes with any verdict

  int fault_count;
  struct {
    char op[64];
    int input;
  } faults[MOST_FAULTS];

  struct {
    uint32_t count;
    random_stream random;
    tape_modes modes;
    bool is_kept;
  } before;
} check;

// Declares a check, whose tape is restored however the block is left.
#define NEW_CHECK(name) AT_EXIT(tgi_restore_tape) check name = {0}  // NOLINT(bugprone-macro-parentheses)
void tgi_restore_tape(const check *c);

// False if the check is over already, for a bad tape or bad options.
bool tgi_begin_check(check *c, tg_tape *tape, tg_check_options options);
// Settles the verdict. An error on the tape becomes the report's.
tg_check_report tgi_end_check(check *c);

static inline bool goes_on(const check *c) { return !failed(c->tape) && c->fault_count < MOST_FAULTS; }

// Adds what was found of some inputs to the check's report. The message is a fault's or a doubt's, by the verdict.
void tgi_add_findings(check *c, const tg_check_report *found);
// Whether this input has been found wrong in another use of the operation.
bool tgi_is_known_fault(const check *c, const char *op, int input);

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
