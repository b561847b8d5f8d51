// Starts a Cortex-M4 with no operating system. newlib's _start clears .bss, calls main, and prints and exits through
// the debugger's semihosting.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// From cortex_m4.ld.
extern char stack_top[], data_start[], data_end[], data_in_flash[];
void start_newlib(void);

void reset(void) {
  volatile uint32_t *const coprocessor_access = (volatile uint32_t *)0xE000ED88;  // NOLINT(*-int-to-ptr)
  *coprocessor_access |= 0xFU << 20;                                              // turns the FPU on
  __asm__ volatile("dsb\n isb");
  memcpy(data_start, data_in_flash, (uintptr_t)data_end - (uintptr_t)data_start);
  start_newlib();
}

static void fault(void) { _Exit(3); }

__attribute__((section(".vectors"), used)) static const struct {
  void *stack;
  void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} VECTORS = {stack_top, reset, fault, fault};
