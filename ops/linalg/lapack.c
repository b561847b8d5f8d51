// A system's LAPACK may be OpenBLAS. When loaded, that starts a thread for each processor, and ends the process if it
// cannot. Its matrix routines map 128 MB, and try for ever if they cannot. So LAPACK is loaded only when it is first
// needed, by a thread that seems to have one processor, and the only routines called are those that work on vectors.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for sched_setaffinity
#include "ops/linalg/lapack.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/tape.h"

// Fortran passes everything by address, and then the length of each text.
static void (*dsterf)(const int *n, double *d, double *e, int *info);
static void (*dsteqr)(const char *compz, const int *n, double *d, double *e, double *z, const int *ldz, double *work,
                      int *info, size_t);
static void (*dstemr)(const char *jobz, const char *range, const int *n, double *d, double *e, const double *vl,
                      const double *vu, const int *il, const int *iu, int *m, double *w, double *z, const int *ldz,
                      const int *nzc, int *isuppz, int *tryrac, double *work, const int *lwork, int *iwork,
                      const int *liwork, int *info, size_t, size_t);

static void *_Atomic library;
static atomic_int callers;

// ---- Loading ----

// Fortran's run-time library ends the process if there is room to map it, but none for its first allocation. OpenBLAS
// 0.3.29 maps its 128 MB as it loads, and so takes 180 MB in all.
static bool has_room_to_load(tg_tape *tape) {
  enum { MEGABYTES = 256 };
  void *room = mmap(NULL, MEGABYTES << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room != MAP_FAILED) return munmap(room, MEGABYTES << 20) == 0;
  tgi_fail(tape, TG_ERROR_MEMORY, "out of memory: loading LAPACK needs %d MB of address space", MEGABYTES);
  return false;
}

static void *open_on_one_processor(void) {
  enum { SETS = 8 };  // of 1,024 processors: Linux's limit
  cpu_set_t all[SETS], one[SETS] = {0};
  CPU_SET_S((size_t)sched_getcpu(), sizeof one, one);
  const bool is_pinned = sched_getaffinity(0, sizeof all, all) == 0 && sched_setaffinity(0, sizeof one, one) == 0;
  void *opened = dlopen("liblapack.so.3", RTLD_NOW);
  if (is_pinned) sched_setaffinity(0, sizeof all, all);
  return opened;
}

static void load(tg_tape *tape) {
  void *opened = open_on_one_processor();
  if (opened && (dsterf = dlsym(opened, "dsterf_")) && (dsteqr = dlsym(opened, "dsteqr_")) &&
      (dstemr = dlsym(opened, "dstemr_"))) {
    library = opened;
    return;
  }
  tgi_fail(tape, TG_ERROR_FILE, "cannot load LAPACK, which is liblapack3 on Debian: %s", dlerror());
  if (opened) dlclose(opened);
}

static bool is_loaded(tg_tape *tape) {
  if (library) return true;
  // The lock holds its owner's process id, so that it is free in a child that was forked while it was held.
  static _Atomic pid_t loader;
  const pid_t self = getpid();
  while (atomic_exchange(&loader, self) == self) usleep(100);
  if (!library && has_room_to_load(tape)) load(tape);
  loader = 0;
  return !failed(tape);
}

// At exit, another thread may still be inside it.
__attribute__((destructor)) static void unload(void) {
  void *opened = atomic_exchange(&library, NULL);
  if (opened && callers == 0) dlclose(opened);
}

// ---- Calling. Each routine overwrites d and e. ----

enum { WORK_A_ROW = 18, INTEGERS_A_ROW = 10 };

typedef struct {
  int n;
  const double *diagonal, *beside;
  double *d, *e, *work;
  int *integers;
} problem;

static const problem *afresh(const problem *p) {
  memcpy(p->d, p->diagonal, (size_t)p->n * sizeof *p->d);
  memcpy(p->e, p->beside, (size_t)(p->n - 1) * sizeof *p->e);
  p->e[p->n - 1] = 0;
  return p;
}

static bool find_values(const problem *p, double *values) {
  int info;
  dsterf(&p->n, p->d, p->e, &info);
  memcpy(values, p->d, (size_t)p->n * sizeof *values);
  return info == 0;
}

// In n^3 steps.
static bool find_vectors_by_rotations(const problem *p, double *vectors) {
  int info;
  dsteqr("I", &p->n, p->d, p->e, vectors, &p->n, p->work, &info, 1);
  return info == 0;
}

// In n^2 steps. It gives up on a few matrices.
static bool find_vectors_one_by_one(const problem *p, double *vectors) {
  const int n = p->n, work = WORK_A_ROW * n, integers = INTEGERS_A_ROW * n;
  int found, relative_accuracy = 0, info;
  dstemr("V", "A", &n, p->d, p->e, &(double){0}, &(double){0}, &n, &n, &found, p->work + work, vectors, &n, &n,
         p->integers + integers, &relative_accuracy, p->work, &work, p->integers, &integers, &info, 1, 1);
  return info == 0;
}

static bool find_all(const problem *p, double *values, double *vectors) {
  enum { MOST_BY_ROTATIONS = 64 };  // which give vectors that are more nearly orthogonal
  if (!find_values(afresh(p), values)) return false;
  return !vectors || (p->n > MOST_BY_ROTATIONS && find_vectors_one_by_one(afresh(p), vectors)) ||
         find_vectors_by_rotations(afresh(p), vectors);
}

void tgi_tridiagonal_eigensystem(tg_tape *tape, int64_t n, const double *diagonal, const double *beside, double *values,
                                 double *vectors) {
  double *room = tgi_scratch(tape, (WORK_A_ROW + 3) * n, sizeof *room);
  int *integers = tgi_scratch(tape, (INTEGERS_A_ROW + 2) * n, sizeof *integers);
  if (failed(tape)) return;
  const problem p = {(int)n, diagonal, beside, room, room + n, room + 2 * n, integers};
  callers++;
  if (is_loaded(tape) && !find_all(&p, values, vectors))
    tgi_fail(tape, TG_ERROR_ARGUMENT, "LAPACK's iteration for the eigenvalues did not converge");
  callers--;
}
