// A pool of workers that callers borrow. A caller offers each free worker a share of the tiles, works on its own share
// and then on what is left of the others, and takes back the offers that nobody took up. So a worker that is asleep,
// has no core or could not be made costs only its help.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for futexes, affinity and RUSAGE_THREAD
#include "engine/parallel.h"

#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "engine/cores.h"

enum { MOST_THREADS = 256, PIECES_A_SHARE = 16, STACK_BYTES = 2 << 20, CACHE_LINES = 128 };

// Times are in nanoseconds.
enum {
  WORK_A_THREAD = 8000,  // below this, handing work over and moving its data between caches costs more than it saves
  SPIN_KEEPING_CORE = 20000,  // then a waiting thread lets any other run first,
  SPIN = 200000,              // and then it sleeps; most gaps between operations are shorter
  WATCH = 2000000,            // how often a worker asks whether it has a core to itself
  LONGEST_REST = 128000000,
  SECOND = 1000000000,
};

typedef struct {
  tile_task task;
  void *context;
  int64_t tiles, pieces;  // tiles may be tiny, so they are taken a piece at a time
  fenv_t mode;
} job;

// One thread's part in a job. The shares form a ring.
typedef struct share {
  _Atomic uint32_t left;  // the pieces from (left >> 16) up to (left & 0xffff)
  int thread;
  struct share *next;
} share;

// Only the worker makes WORKING, DONE and (from FREE) ABSENT. The caller that made RESERVED makes the others.
enum { ABSENT, FREE, RESERVED, OFFERED, WORKING, DONE };

typedef struct {
  _Alignas(CACHE_LINES) share share;  // first, so that a share in the ring is also its worker
  const job *job;
  atomic_int state, asleep, caller_asleep;
  atomic_bool resting;
  int raised;  // floating-point exceptions
  bool joinable;
  pthread_t id;
} worker;

static worker workers[MOST_THREADS - 1];
static atomic_int limit, closing;
static _Atomic int64_t next_attempt;                          // after a failure to make a thread
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;  // guards `owner`, and each worker's `joinable` and `id`
static pid_t owner;

// ---- Waiting ----

static int64_t read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static void sleep_while(atomic_int *word, int value, int64_t most) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &(struct timespec){most / SECOND, most % SECOND}, NULL, 0);
}

static void wake_all(atomic_int *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, MOST_THREADS, NULL, NULL, 0); }

static void wake(atomic_int *asleep) {
  if (*asleep && atomic_exchange(asleep, 0)) wake_all(asleep);
}

static bool change(worker *w, int from, int to) { return atomic_compare_exchange_strong(&w->state, &from, to); }

static bool spin_until(worker *w, int state) {
  if (w->state == state) return true;
  for (int64_t start = now(), waited = 0; waited < SPIN; waited = now() - start) {
    if (waited > SPIN_KEEPING_CORE) sched_yield();
    for (int i = 0; i < 64; i++) {
      if (w->state == state) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      __asm__ volatile("yield");
#endif
    }
  }
  return false;
}

// May return early. This sets the flag and then reads the state, and the waker does the reverse, so one sees the other.
static void sleep_until(worker *w, int state, atomic_int *asleep) {
  *asleep = 1;
  if (w->state != state && !closing) sleep_while(asleep, 1, SECOND);
  *asleep = 0;
}

// ---- Working ----

// A share's owner takes from the front and others from the back, so that from one operation to the next a thread keeps
// to the same data. Returns -1 if nothing is left.
static int64_t take_piece(share *from, bool own) {
  uint32_t left = atomic_load(&from->left);
  while (left >> 16 < (left & 0xffff)) {
    if (atomic_compare_exchange_weak(&from->left, &left, own ? left + 0x10000 : left - 1))
      return own ? left >> 16 : (left & 0xffff) - 1;
  }
  return -1;
}

// Where part `index` starts, when `count` things are cut into `parts`. Rounding up favours the caller, which starts
// first.
static int64_t cut(int64_t count, int64_t parts, int64_t index) { return (count * index + parts - 1) / parts; }

static void work(const job *j, share *own) {
  const int thread = own->thread;
  share *from = own;
  do {
    // The program's exit waits for the workers, so they leave the rest to the caller.
    for (int64_t piece; !(thread && closing) && (piece = take_piece(from, from == own)) >= 0;) {
      const int64_t end = cut(j->tiles, j->pieces, piece + 1);
      for (int64_t tile = cut(j->tiles, j->pieces, piece); tile < end; tile++) j->task(j->context, tile, thread);
    }
    from = from->next;
  } while (from != own);
}

// ---- A worker's life ----

typedef struct {
  int64_t since, cpu_time, evictions, rest;
} watch;

static watch start_watch(int64_t rest) {
  struct rusage usage = {0};
  getrusage(RUSAGE_THREAD, &usage);
  return (watch){now(), read_clock(CLOCK_THREAD_CPUTIME_ID), usage.ru_nivcsw, rest};
}

// A worker that shares its core takes as much from the other thread as it gives, and holds up its caller whenever it is
// evicted within a tile. So if other threads had a quarter of its time, it rests, twice as long each time in a row.
static void give_way(worker *w, watch *last) {
  if (now() - last->since < WATCH) return;
  const watch next = start_watch(0);
  const int64_t awake = next.since - last->since, lost = awake - (next.cpu_time - last->cpu_time);
  int64_t rest = last->rest;
  if (lost > awake / 4 && next.evictions > last->evictions) {
    rest = 2 * rest + WATCH < LONGEST_REST ? 2 * rest + WATCH : LONGEST_REST;
    w->resting = true;
    sleep_while(&closing, 0, rest);
    w->resting = false;
    *last = start_watch(rest);
  } else {
    *last = next;
    last->rest = rest > awake / 8 ? rest - awake / 8 : 0;
  }
}

static void *run_worker(void *argument) {
  worker *w = argument;
  // The process's cores, and not only those of the thread that made this one.
  cpu_set_t cores;
  if (sched_getaffinity(getpid(), sizeof cores, &cores) == 0) sched_setaffinity(0, sizeof cores, &cores);
  pthread_setname_np(pthread_self(), "tapegrad");

  for (watch last = start_watch(0); !closing; give_way(w, &last)) {
    if (!spin_until(w, OFFERED)) {
      const int64_t start = now();
      sleep_until(w, OFFERED, &w->asleep);
      const int64_t slept = now() - start;
      last.since += slept;
      // An idle worker ends, or it would keep the process alive after the program's own threads have gone.
      if (slept >= SECOND && change(w, FREE, ABSENT)) break;
    } else if (change(w, OFFERED, WORKING)) {
      fesetenv(&w->job->mode);
      work(w->job, &w->share);
      w->raised = fetestexcept(FE_ALL_EXCEPT);
      w->state = DONE;
      wake(&w->caller_asleep);
    }
  }
  return NULL;
}

static bool make_thread(worker *w) {
  if (w->joinable) pthread_join(w->id, NULL);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  w->joinable = pthread_create(&w->id, &attributes, run_worker, w) == 0;
  pthread_attr_destroy(&attributes);
  if (!w->joinable) next_attempt = now() + SECOND;
  owner = getpid();
  return w->joinable;
}

// The worker inherits a mask that leaves the program's signals to the program's threads, save those of its own faults.
static bool start(worker *w) {
  static const int FAULTS[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
  sigset_t blocked, mask;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof FAULTS / sizeof *FAULTS; i++) sigdelset(&blocked, FAULTS[i]);
  int cancelling;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
  pthread_sigmask(SIG_BLOCK, &blocked, &mask);
  bool started = false;
  if (pthread_mutex_trylock(&starting) == 0) {
    started = !closing && make_thread(w);
    pthread_mutex_unlock(&starting);
  }
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  pthread_setcancelstate(cancelling, NULL);
  return started;
}

// ---- Fork, dlclose and exit ----

// A child has none of the workers, and may be given other cores.
static void forget_workers(void) {
  memset(workers, 0, sizeof workers);
  starting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  limit = 0;
  next_attempt = 0;
}

__attribute__((constructor)) static void open_pool(void) { pthread_atfork(NULL, NULL, forget_workers); }

__attribute__((destructor)) static void close_pool(void) {
  closing = 1;
  wake_all(&closing);
  pthread_mutex_lock(&starting);
  // A child made by clone ran no fork handler, and would wait for its parent's workers.
  const bool ours = owner == getpid();
  for (worker *w = workers; ours && w < workers + MOST_THREADS - 1; w++) {
    wake(&w->asleep);
    if (w->joinable) pthread_join(w->id, NULL);
  }
  pthread_mutex_unlock(&starting);
}

// ---- The caller ----

void tgi_limit_threads(int threads) { limit = threads; }

static int most_threads(void) {
  int most = limit;
  if (!most) limit = most = tgi_default_threads();
  return most < MOST_THREADS ? most : MOST_THREADS;
}

int tgi_threads_for(int64_t tiles, double nanoseconds) {
  const double worth = nanoseconds / WORK_A_THREAD;
  if (tiles < 2 || worth < 2) return 1;
  int threads = most_threads();
  if (threads > tiles) threads = (int)tiles;
  return threads > worth ? (int)worth : threads;
}

static bool reserve(worker *w) {
  if (w->resting) return false;
  if (change(w, FREE, RESERVED)) return true;
  if (w->state != ABSENT || now() < next_attempt || !change(w, ABSENT, RESERVED)) return false;
  if (start(w)) return true;
  w->state = ABSENT;
  return false;
}

// Links up to `threads` - 1 workers into the caller's ring, always in the same order, and returns the ring's size.
static int gather(share *own, int threads) {
  int size = 1;
  share *last = own;
  for (worker *w = workers, *end = w + most_threads() - 1; w < end && size < threads; w++) {
    if (!reserve(w)) continue;
    last = last->next = &w->share;
    last->thread = size++;
  }
  last->next = own;
  return size;
}

static void offer(const job *j, share *own, int size) {
  share *s = own;
  for (int i = 0; i < size; i++, s = s->next) {
    const int64_t left = cut(j->pieces, size, i) << 16 | cut(j->pieces, size, i + 1);
    atomic_store_explicit(&s->left, (uint32_t)left, memory_order_relaxed);
  }
  for (s = own->next; s != own; s = s->next) {
    worker *w = (worker *)s;
    w->job = j;
    w->state = OFFERED;
    wake(&w->asleep);
  }
}

static void dismiss(share *own) {
  int raised = 0;
  for (share *s = own->next; s != own; s = s->next) change((worker *)s, OFFERED, RESERVED);
  for (share *s = own->next; s != own; s = s->next) {
    worker *w = (worker *)s;
    if (w->state == RESERVED) continue;
    while (!spin_until(w, DONE)) sleep_until(w, DONE, &w->caller_asleep);
    raised |= w->raised;
  }
  // Only now is nobody walking the ring.
  for (share *s = own->next, *next; s != own; s = next) {
    next = s->next;
    atomic_store_explicit(&((worker *)s)->state, FREE, memory_order_release);
  }
  raised &= ~fetestexcept(FE_ALL_EXCEPT);
  if (raised) feraiseexcept(raised);
}

static bool run_shared(int threads, int64_t tiles, tile_task task, void *context) {
  _Alignas(CACHE_LINES) share own = {0};
  const int size = gather(&own, threads < tiles ? threads : (int)tiles);
  if (size == 1) return false;
  _Alignas(CACHE_LINES) job j = {task, context, tiles, tiles};
  if (tiles > size * PIECES_A_SHARE) j.pieces = size * PIECES_A_SHARE;
  fegetenv(&j.mode);
  offer(&j, &own, size);
  work(&j, &own);
  dismiss(&own);
  return true;
}

void tgi_parallel(int threads, int64_t tiles, tile_task task, void *context) {
  if (threads > 1 && run_shared(threads, tiles, task, context)) return;
  for (int64_t tile = 0; tile < tiles; tile++) task(context, tile, 0);
}
