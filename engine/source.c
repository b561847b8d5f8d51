#include "engine/source.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// GCC's libbacktrace. Its header is in GCC's private folder, where clang does not look. The references are weak, so
// they are null where the system has none to link.
struct backtrace_state;
typedef void (*on_error)(void *data, const char *message, int error);
typedef int (*on_line)(void *data, uintptr_t address, const char *file, int line, const char *function);
__attribute__((weak)) struct backtrace_state *backtrace_create_state(const char *program, int threaded, on_error error,
                                                                     void *data);
__attribute__((weak)) int backtrace_pcinfo(struct backtrace_state *state, uintptr_t address, on_line found,
                                           on_error error, void *data);

// The process's parsed debug information, which libbacktrace cannot free, and so is shared by all tapes.
static struct backtrace_state *debug_information;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void release_lock(void) { pthread_mutex_unlock(&lock); }

// A child forked while another thread held the lock would never get it.
__attribute__((constructor)) static void hold_across_fork(void) {
  pthread_atfork(take_lock, release_lock, release_lock);
}

static void ignore_error(void *data, const char *message, int error) { (void)data, (void)message, (void)error; }

// Inlined calls come innermost first, and the innermost is the line that was written.
static int keep_first(void *data, uintptr_t address, const char *file, int line, const char *function) {
  (void)address, (void)function;
  if (!file || line <= 0) return 0;
  source_line *result = data;
  const char *slash = strrchr(file, '/');
  snprintf(result->text, sizeof result->text, "%.80s:%d", slash ? slash + 1 : file, line);
  return 1;
}

source_line tgi_source_line(const void *return_address) {
  source_line result = {""};
  if (!return_address || !backtrace_create_state || !backtrace_pcinfo) return result;
  take_lock();
  if (!debug_information) debug_information = backtrace_create_state(NULL, 0, ignore_error, NULL);
  // The byte before a return address is inside the call.
  if (debug_information)
    backtrace_pcinfo(debug_information, (uintptr_t)return_address - 1, keep_first, ignore_error, &result);
  release_lock();
  return result;
}
