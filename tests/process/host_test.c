// What a host does to its process: limits, fork, dlclose, signals and exit. Each case runs in a child, under an alarm.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for _Fork
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/process/child.h"
#include "tests/support/expect.h"

// Every element of the square of an n x n matrix of ones is n.
static tg_status multiply(int n) {
  tg_tape *tape = tg_tape_new();
  tg_tape_on_error(tape, NULL, NULL);
  const tg_tensor a = tg_full(tape, TG_F32, TG_DIMS(n, n), 1), square = tg_matmul(a, a);
  const double least = tg_item(tg_min(square)), most = tg_item(tg_max(square));
  const tg_status status = tg_tape_status(tape);
  REQUIRE(status != TG_OK || (least == n && most == n));
  tg_tape_free(tape);
  return status;
}

static void multiply_on_three_threads(void) { REQUIRE(multiply(256) == TG_OK && thread_count() == 3); }

// ASan ends the process when it cannot map memory of its own, or make a thread.
#ifndef __SANITIZE_ADDRESS__
static long spare_bytes;

static void with_little_memory(void) {
  leave_room_for(spare_bytes);
  const tg_status status = multiply(512);
  REQUIRE(status == TG_OK || status == TG_ERROR_MEMORY);
}

// From too little for the matrices, through too little for the threads' stacks, to enough.
Test(host, memory_runs_out_in_a_large_product) {
  for (spare_bytes = 1 << 20; spare_bytes <= 16 << 20; spare_bytes += 1 << 20)
    cr_expect_eq(in_a_child(with_little_memory), 0, "with %ld bytes", spare_bytes);
}

static void with_no_threads_to_be_had(void) {
  forbid_threads();
  REQUIRE(multiply(256) == TG_OK && thread_count() == 1);
}

Test(host, no_thread_can_be_made) { cr_expect_eq(in_a_child(with_no_threads_to_be_had), 0); }
#endif

static void fork_after_threads(void) {
  multiply_on_three_threads();
  REQUIRE(in_a_child(multiply_on_three_threads) == 0);
  multiply_on_three_threads();
}

Test(host, a_forked_child_gets_threads_of_its_own) { cr_expect_eq(in_a_child(fork_after_threads), 0); }

// ASan's allocator may be locked in a child that was forked while another thread used it.
#ifndef __SANITIZE_ADDRESS__
static void make_a_mistake(void) {
  tg_tape *tape = tg_tape_new();
  tg_tape_on_error(tape, NULL, NULL);
  tg_reshape(tg_full(tape, TG_F32, TG_DIMS(3), 1), TG_DIMS(7));  // its message looks up the source line, under a lock
  REQUIRE(tg_tape_status(tape) == TG_ERROR_SHAPE);
  tg_tape_free(tape);
}

static void work_and_err(void) {
  REQUIRE(multiply(256) == TG_OK);
  make_a_mistake();
}

static void *keep_working(void *stop) {
  while (!*(atomic_bool *)stop) work_and_err();
  return NULL;
}

static void fork_beside_a_busy_thread(void) {
  atomic_bool stop = false;
  pthread_t busy;
  REQUIRE(pthread_create(&busy, NULL, keep_working, &stop) == 0);
  for (int i = 0; i < 20; i++) REQUIRE(in_a_child(work_and_err) == 0);
  stop = true;
  pthread_join(busy, NULL);
}

Test(host, a_fork_may_come_in_the_middle_of_an_operation) { cr_expect_eq(in_a_child(fork_beside_a_busy_thread), 0); }

static void fork_with_no_handlers(void) {
  multiply_on_three_threads();
  const pid_t child = _Fork();
  if (!child) {
    alarm(PATIENCE_SECONDS);
    exit(multiply(256));
  }
  REQUIRE(status_of(child) == 0);
}

Test(host, a_child_that_ran_no_fork_handler_works_and_exits) { cr_expect_eq(in_a_child(fork_with_no_handlers), 0); }

static void end_the_main_thread(void) {
  multiply_on_three_threads();
  pthread_exit(NULL);
}

Test(host, workers_do_not_keep_the_process_alive) {
  const pid_t child = fork();
  if (!child) {
    setenv("OMP_NUM_THREADS", "3", true);
    end_the_main_thread();
  }
  // No thread would be left to take an alarm.
  int status = -1;
  for (int i = 0; i < 100 * PATIENCE_SECONDS && waitpid(child, &status, WNOHANG) == 0; i++) usleep(10000);
  if (status == -1) kill(child, SIGKILL);
  cr_expect_eq(status, 0);
}
#endif

static void load_and_unload(void) {
  static const char PATH[] = "packaging/libtapegrad.so";
  for (int round = 0; round < 3; round++) {
    void *library = dlopen(PATH, RTLD_NOW);
    REQUIRE(library);
    tg_tape *tape = LOADED(tg_tape_new)();
    const tg_tensor a = LOADED(tg_full)(tape, TG_F32, TG_DIMS(256, 256), 1);
    REQUIRE(LOADED(tg_item)(LOADED(tg_max)(LOADED(tg_matmul)(a, a))) == 256 && thread_count() == 3);
    LOADED(tg_tape_free)(tape);
    REQUIRE(dlclose(library) == 0 && !dlopen(PATH, RTLD_NOW | RTLD_NOLOAD));
    while (thread_count() > 1) usleep(1000);  // a joined thread stays listed for a moment
  }
  REQUIRE(in_a_child(multiply_on_three_threads) == 0);  // so the library's fork handlers have gone with it
}

Test(host, dlclose_leaves_nothing_running) { cr_expect_eq(in_a_child(load_and_unload), 0); }

// The main thread blocks the signal only after the workers are made. One that took it would end the process.
static void wait_for_a_signal(void) {
  multiply_on_three_threads();
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  REQUIRE(pthread_sigmask(SIG_BLOCK, &signals, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
  REQUIRE(multiply(256) == TG_OK && sigwaitinfo(&signals, NULL) == SIGUSR1);
}

Test(host, signals_go_to_the_hosts_threads) { cr_expect_eq(in_a_child(wait_for_a_signal), 0); }
