#include "engine/isa.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/tape.h"

#define NAME_OF(isa, unused) #isa,
static const char *const NAMES[ISA_COUNT] = {EACH_ISA(NAME_OF, _)};

const char *tgi_isa_name(int isa) { return NAMES[isa]; }

#ifdef __x86_64__
#include <cpuid.h>

// Clang's __builtin_cpu_supports does not know F16C. A virtual machine traps cpuid, so it is asked once.
static bool has_f16c(void) {
  static atomic_uint features;
  unsigned eax, ebx, ecx, edx;
  if (!features && __get_cpuid(1, &eax, &ebx, &ecx, &edx)) features = ecx;
  return features & bit_F16C;
}
#endif

bool tgi_isa_runs_here(int isa) {
#ifdef __x86_64__
  if (strcmp(NAMES[isa], "avx2") == 0)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
  if (strcmp(NAMES[isa], "avx512") == 0) return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
#endif
  return isa < ISA_COUNT;
}

int tgi_best_isa(void) {
  static atomic_int known = -1;
  if (known >= 0) return known;
  int isa = ISA_COUNT - 1;
  while (!tgi_isa_runs_here(isa)) isa--;
  known = isa;
  return isa;
}

void tgi_choose_isa(tg_tape *tape) {
  tape->isa = tgi_best_isa();
  const char *asked = getenv("TAPEGRAD_ISA");
  int forced = -1;
  char choices[64] = "";
  for (int isa = 0; isa < ISA_COUNT; isa++) {
    if (!tgi_isa_runs_here(isa)) continue;
    if (asked && strcasecmp(asked, NAMES[isa]) == 0) forced = isa;
    const size_t used = strlen(choices);
    snprintf(choices + used, sizeof choices - used, "%s%s", used ? ", " : "", NAMES[isa]);
  }
  if (forced >= 0) {
    tape->isa = forced;
  } else if (asked && *asked) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "TAPEGRAD_ISA is \"%.32s\", but this processor runs only: %s", asked, choices);
  }
}

const char *tg_tape_instruction_set(const tg_tape *tape) { return NAMES[tape ? tape->isa : 0]; }
