// Sticky errors.
#include <stdarg.h>
#include <string.h>

#include "engine/call.h"
#include "engine/source.h"

// Ends the message that is `used` bytes long so far, and makes it stick.
static void stick(tg_tape *tape, tg_status status, size_t used, const char *format, va_list arguments) {
  vsnprintf(tape->message + used, sizeof tape->message - used, format, arguments);
  const source_line line = tgi_source_line(tape->modes.call.caller);
  used = strlen(tape->message);
  if (*line.text) snprintf(tape->message + used, sizeof tape->message - used, " (%s)", line.text);
  tape->status = status;
  tape->handler_is_due = !tape->modes.silent;
  if (tape->handler_is_due && !tape->modes.call.name) tgi_call_handler(tape);
}

void tgi_call_handler(tg_tape *tape) {
  tape->handler_is_due = false;
  KEEP_MODES(tape);
  tape->modes.call.name = "the error handler";
  if (tape->handler && failed(tape)) tape->handler(tape->message, tape->handler_context);
}

tg_tensor tgi_fail(tg_tape *tape, tg_status status, const char *format, ...) {
  if (failed(tape)) return invalid(tape);
  const char *name = tape->modes.call.name ? tape->modes.call.name : "tape";
  if (strncmp(name, "tg_", 3) == 0) name += 3;
  va_list arguments;
  va_start(arguments, format);
  stick(tape, status, (size_t)snprintf(tape->message, sizeof tape->message, "%.64s: ", name), format, arguments);
  va_end(arguments);
  return invalid(tape);
}

tg_status tg_tape_fail(tg_tape *tape, tg_status status, const char *format, ...) {
  if (failed(tape)) return tg_tape_status(tape);
  ENTER(tape);
  va_list arguments;
  va_start(arguments, format);
  stick(tape, status == TG_OK ? TG_ERROR_ARGUMENT : status, 0, format ? format : "failed", arguments);
  va_end(arguments);
  return tape->status;
}

node *tgi_refuse_handle(tg_tape *tape, tg_tensor x) {
  if (is_none(x)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a tensor that it needs was left out (TG_NONE)");
  } else if (x.tape != tape) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a tensor is on another tape; copy it over with tg_constant and tg_data");
  } else if (!x.index) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a tensor is the result of a call that failed; compute it again");
  } else {
    tgi_fail(tape, TG_ERROR_STALE,
             "tensor %u is stale: the tape was rewound past it; make it before the mark, or carry it over with "
             "tg_tape_rewind_keeping",
             x.index);
  }
  return NULL;
}

bool tgi_refuse_if_traced(tg_tape *tape) {
  if (!tape || !tape->modes.trace) return false;
  tgi_fail(tape, TG_ERROR_ARGUMENT, "a program's function cannot make this call; make it before or after tg_run");
  return true;
}

void tgi_print_error(const char *message, void *context) {
  (void)context;
  fprintf(stderr, "tapegrad: %s\n", message);
}

tg_status tg_tape_status(const tg_tape *tape) { return tape ? tape->status : TG_ERROR_MEMORY; }

const char *tg_tape_error(const tg_tape *tape) {
  return tape ? tape->message : "there is no tape: tg_tape_new ran out of memory";
}

void tg_tape_clear_error(tg_tape *tape) {
  if (!tape || tape->modes.call.name) return;  // a running call relies on its error staying
  tape->status = TG_OK;
  tape->message[0] = '\0';
}

void tg_tape_on_error(tg_tape *tape, void (*handler)(const char *message, void *context), void *context) {
  if (!tape) return;
  tape->handler = handler;
  tape->handler_context = context;
}
