#include "ops/core/registry.h"

#include <string.h>

// The linker defines these two for any section whose name is an identifier.
extern const operation *const registry_start[] __asm__("__start_tg_registry") __attribute__((visibility("hidden")));
extern const operation *const registry_stop[] __asm__("__stop_tg_registry") __attribute__((visibility("hidden")));

int tgi_operation_count(void) {
  return (int)(((uintptr_t)registry_stop - (uintptr_t)registry_start) / sizeof(const operation *));
}

const operation *tgi_operation_at(int index) { return registry_start[index]; }

const operation *tgi_find_operation(const char *name) {
  for (int i = 0; i < tgi_operation_count(); i++) {
    if (strcmp(registry_start[i]->name, name) == 0) return registry_start[i];
  }
  return NULL;
}
