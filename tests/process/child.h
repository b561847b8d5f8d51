// Runs a case in a child process, under an alarm, and sets the limits that a host might.
#pragma once

#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 60, NOBODY = 65534 };

#define REQUIRE(condition)                                        \
  do {                                                            \
    if (!(condition)) {                                           \
      fprintf(stderr, "line %d: not %s\n", __LINE__, #condition); \
      _exit(1);                                                   \
    }                                                             \
  } while (0)

static inline int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

static inline int in_a_child(void (*work)(void)) {
  const pid_t child = fork();
  if (child) return status_of(child);
  alarm(PATIENCE_SECONDS);
  setenv("OMP_NUM_THREADS", "3", true);
  work();
  _exit(0);
}

static inline int thread_count(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  REQUIRE(tasks);
  for (const struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
  closedir(tasks);
  return count;
}

// Caps the address space at its size now, and this much more.
static inline void leave_room_for(long spare_bytes) {
  char pages[32] = "";
  FILE *size = fopen("/proc/self/statm", "r");
  REQUIRE(size && fgets(pages, sizeof pages, size));
  fclose(size);
  const rlim_t most = (rlim_t)(strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE) + spare_bytes);
  REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){most, RLIM_INFINITY}) == 0);
}

static inline void forbid_threads(void) {
  REQUIRE(geteuid() != 0 || setuid(NOBODY) == 0);  // the limit does not bind root
  REQUIRE(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0);
}

// A function of the shared library that `library` is the handle of.
#define LOADED(function) ((__typeof__(function) *)dlsym(library, #function))
