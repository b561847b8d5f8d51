// Prints the message of a mistake, which names line 7 if the library has libbacktrace.
#include <tapegrad.h>

int main(void) {
  tg_tape *tape = tg_tape_new();
  tg_tape_on_error(tape, NULL, NULL);
  tg_reshape(tg_full(tape, TG_F32, TG_DIMS(3), 1), TG_DIMS(5));
  puts(tg_tape_error(tape));
  tg_tape_free(tape);
}
