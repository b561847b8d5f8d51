// Linear algebra brings none of its LAPACK's habits into the host.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for sched_getaffinity
#include <pthread.h>
#include <sched.h>

#include "engine/parallel.h"
#include "tests/process/child.h"
#include "tests/support/expect.h"

enum { N = 100 };

static bool is_mapped(const char *name) {
  FILE *maps = fopen("/proc/self/maps", "r");
  REQUIRE(maps);
  bool found = false;
  for (char line[512]; fgets(line, sizeof line, maps);) found |= strstr(line, name) != NULL;
  fclose(maps);
  return found;
}

// min(i, j), from 1 to N, has the determinant 1 and the largest eigenvalue 1 / 4 sin²(π / (4 N + 2)).
static tg_status compute(bool with_eigenvalues) {
  tg_tape *tape = tg_tape_new();
  tg_tape_on_error(tape, NULL, NULL);
  const tg_tensor places = tg_arange(tape, TG_F64, 1, N + 1, 1), a = tg_minimum(places, tg_unsqueeze(places, 1));
  tg_tensor vectors;
  const double one = tg_item(tg_det(tg_inverse(tg_cholesky(a))));
  const double ratio =
      with_eigenvalues ? tg_item(tg_max(tg_eigh(a, &vectors))) * 4 * pow(sin(M_PI / (4 * N + 2)), 2) : 1;
  const tg_status status = tg_tape_status(tape);
  REQUIRE(status != TG_OK || (fabs(one - 1) < 1e-12 && fabs(ratio - 1) < 1e-12));
  tg_tape_free(tape);
  return status;
}

static void load_on_demand(void) {
  cpu_set_t before, after;
  tgi_limit_threads(1);
  REQUIRE(sched_getaffinity(0, sizeof before, &before) == 0);
  REQUIRE(compute(false) == TG_OK && !is_mapped("liblapack.so"));
  REQUIRE(compute(true) == TG_OK && is_mapped("liblapack.so") && thread_count() == 1);
  REQUIRE(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&before, &after));
}

Test(lapack, is_loaded_late_and_starts_no_thread) { cr_expect_eq(in_a_child(load_on_demand), 0); }

// The host's own use of LAPACK, with whatever threads that starts, comes first.
static void share_with_the_host(void) {
  REQUIRE(dlopen("liblapack.so.3", RTLD_NOW));
  tgi_limit_threads(1);
  const int threads = thread_count();
  REQUIRE(compute(true) == TG_OK && thread_count() == threads);
}

Test(lapack, may_be_loaded_already) { cr_expect_eq(in_a_child(share_with_the_host), 0); }

static void *compute_all(void *unused) {
  REQUIRE(compute(true) == TG_OK);
  return unused;
}

static void work(void) { compute_all(NULL); }

static void race_and_fork(void) {
  pthread_t threads[8];
  for (int i = 0; i < 8; i++) REQUIRE(pthread_create(&threads[i], NULL, compute_all, NULL) == 0);
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
  REQUIRE(in_a_child(work) == 0);
  work();
}

Test(lapack, serves_many_threads_and_a_forked_child) { cr_expect_eq(in_a_child(race_and_fork), 0); }

static void load_and_unload(void) {
  for (int round = 0; round < 3; round++) {
    void *library = dlopen("packaging/libtapegrad.so", RTLD_NOW);
    REQUIRE(library);
    tg_tape *tape = LOADED(tg_tape_new)();
    REQUIRE(
        fabs(LOADED(tg_item)(LOADED(tg_max)(LOADED(tg_eigh)(LOADED(tg_full)(tape, TG_F64, TG_DIMS(3, 3), 1), NULL))) -
             3) < 1e-14);
    LOADED(tg_tape_free)(tape);
    REQUIRE(dlclose(library) == 0 && !is_mapped("liblapack.so"));
  }
  REQUIRE(in_a_child(work) == 0);
}

Test(lapack, goes_with_dlclose) { cr_expect_eq(in_a_child(load_and_unload), 0); }

// ASan ends the process when it cannot map memory of its own, or make a thread.
#ifndef __SANITIZE_ADDRESS__
static long megabytes;

static void with_little_memory(void) {
  tgi_limit_threads(1);
  leave_room_for(megabytes << 20);
  REQUIRE(compute(false) == TG_OK);
  const tg_status status = compute(true);
  REQUIRE(status == TG_OK || (status == TG_ERROR_MEMORY && megabytes < 270));
}

static void with_little_memory_once_loaded(void) {
  work();
  leave_room_for(8 << 20);
  work();
}

// At many of these OpenBLAS would wait for ever, in its matrix routines or as it loads.
Test(lapack, works_or_fails_cleanly_under_a_memory_cap) {
  for (megabytes = 8; megabytes < 320; megabytes += 10)
    cr_expect_eq(in_a_child(with_little_memory), 0, "with %ld MB", megabytes);
  cr_expect_eq(in_a_child(with_little_memory_once_loaded), 0);
}

static void with_no_threads_to_be_had(void) {
  forbid_threads();
  work();
}

Test(lapack, needs_no_thread) { cr_expect_eq(in_a_child(with_no_threads_to_be_had), 0); }
#endif
