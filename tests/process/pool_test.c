// The promises of engine/parallel.h and engine/cores.h.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for affinity and tgkill
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/cores.h"
#include "engine/parallel.h"
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

enum { MOST_TILES = 300, THREADS = 4 };

TestSuite(pool, .timeout = 120);

typedef struct {
  int threads, runs[MOST_TILES];
  atomic_int busy[THREADS];
} tally;

static void count_tile(void *context, int64_t tile, int thread) {
  tally *counts = context;
  if (thread < 0 || thread >= counts->threads || counts->busy[thread]++) abort();
  for (volatile int i = 0; i < 200; i++) continue;
  counts->runs[tile]++;
  counts->busy[thread]--;
}

static void *count_wrong_jobs(void *wrong) {
  for (int round = 0; round < 3000; round++) {
    tally counts = {.threads = 1 + round % THREADS};
    const int tiles = round * 7 % MOST_TILES;
    tgi_parallel(counts.threads, tiles, count_tile, &counts);
    for (int i = 0; i < MOST_TILES; i++) *(int *)wrong += counts.runs[i] != (i < tiles);
  }
  return NULL;
}

Test(pool, each_tile_runs_once_and_no_thread_number_is_shared_among_several_callers) {
  tgi_limit_threads(THREADS);
  pthread_t callers[3];
  int wrong[3] = {0};
  for (int i = 0; i < 3; i++) cr_assert_eq(pthread_create(&callers[i], NULL, count_wrong_jobs, &wrong[i]), 0);
  for (int i = 0; i < 3; i++) pthread_join(callers[i], NULL);
  cr_expect_eq(wrong[0] + wrong[1] + wrong[2], 0);
}

typedef struct {
  atomic_int worker;  // its id, once one has run a tile
  int64_t tile;
  double third;
} visit;

// The caller lingers, to leave the other tile to the worker.
static void divide_on_a_worker(void *context, int64_t tile, int thread) {
  visit *v = context;
  for (int i = 0; !thread && !v->worker && i < 100; i++) usleep(100);
  if (!thread || v->worker) return;
  volatile double one = 1, zero = 0, infinite = one / zero;
  (void)infinite;
  v->tile = tile;
  v->third = one / 3;
  v->worker = gettid();
}

static void get_a_visit(visit *v) {
  tgi_limit_threads(2);
  v->worker = 0;
  while (!v->worker) tgi_parallel(2, 2, divide_on_a_worker, v);
}

Test(pool, a_worker_starts_on_its_own_share_in_the_callers_floating_point_mode) {
  visit v;
  get_a_visit(&v);
  cr_expect_eq(v.third, 0x1.5555555555555p-2);
  cr_expect_eq(v.tile, 1);
  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
  get_a_visit(&v);
  const bool flagged = fetestexcept(FE_DIVBYZERO);
  fesetround(FE_TONEAREST);
  cr_expect_eq(v.third, 0x1.5555555555556p-2);
  cr_expect(flagged);
}

static atomic_bool held, released;

static void hold(int signal) {
  (void)signal;
  for (held = true; !released;) continue;
}

// A worker blocks all signals but those of faults.
Test(pool, the_caller_does_not_wait_for_a_worker_that_is_held_up) {
  visit v;
  get_a_visit(&v);
  sigaction(SIGTRAP, &(struct sigaction){.sa_handler = hold}, NULL);
  cr_assert_eq(tgkill(getpid(), v.worker, SIGTRAP), 0);
  while (!held) usleep(100);
  tally counts = {.threads = 2};
  for (int i = 0; i < 5; i++) tgi_parallel(2, MOST_TILES, count_tile, &counts);
  released = true;
  for (int i = 0; i < MOST_TILES; i++) cr_assert_eq(counts.runs[i], 5);
}

Test(pool, workers_come_back_after_ending_for_lack_of_work) {
  visit v;
  get_a_visit(&v);
  const int first = v.worker;
  while (tgkill(getpid(), first, 0) == 0) usleep(10000);
  get_a_visit(&v);
  cr_expect_neq(v.worker, first);
}

Test(pool, the_default_is_the_setting_or_else_the_allowed_cores) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  cr_assert_eq(sched_setaffinity(getpid(), sizeof one, &one), 0);
  const struct {
    const char *setting;
    int threads;
  } cases[] = {{"3", 3}, {" 5 ", 5}, {"4,2", 4}, {"", 1}, {"0", 1}, {"-2", 1}, {"many", 1}, {"99999999999", 256}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    setenv("OMP_NUM_THREADS", cases[i].setting, true);
    tgi_limit_threads(0);
    cr_expect_eq(tgi_threads_for(1000, 1e9), cases[i].threads, "\"%s\"", cases[i].setting);
  }
}

static double quota(const char *membership) {
  return tgi_cpu_quota(scratch_file("membership", membership, strlen(membership)), scratch_folder());
}

Test(pool, the_quota_is_the_least_on_the_way_up_in_either_version_of_control_groups) {
  const char *folders[] = {"pod", "pod/job", "pod/small", "cpu", "cpu/job"};
  for (int i = 0; i < 5; i++) cr_assert_eq(mkdir(scratch_path(folders[i]), 0700), 0);
  scratch_file("pod/cpu.max", BYTES("250000 100000\n"));
  scratch_file("pod/job/cpu.max", BYTES("max 100000\n"));
  scratch_file("pod/small/cpu.max", BYTES("10000 20000\n"));
  cr_expect_eq(quota("0::/\n"), INFINITY);
  cr_expect_eq(quota("0::/pod/job\n"), 2.5);
  cr_expect_eq(quota("0::/pod/small\n"), 0.5);
  scratch_file("cpu.max", BYTES("200000 100000\n"));
  cr_expect_eq(quota("0::/\n"), 2);
  cr_expect_eq(quota("0::/pod/job\n"), 2);

  scratch_file("cpu/cpu.cfs_quota_us", BYTES("-1\n"));
  scratch_file("cpu/cpu.cfs_period_us", BYTES("100000\n"));
  scratch_file("cpu/job/cpu.cfs_quota_us", BYTES("150000\n"));
  scratch_file("cpu/job/cpu.cfs_period_us", BYTES("50000\n"));
  cr_expect_eq(quota("4:cpuset:/job\n3:cpuacct:/job\n2:cpu:/\n"), INFINITY);
  cr_expect_eq(quota("5:memory:/other\n2:cpu,cpuacct:/job\n"), 3);
  scratch_file("cpu/cpu.cfs_quota_us", BYTES("100000\n"));
  cr_expect_eq(quota("2:cpuacct,cpu:/docker/a-name-from-outside\n"), 1);
  cr_expect_eq(tgi_cpu_quota(scratch_path("absent"), scratch_folder()), INFINITY);
}
