#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "subnormals.h"

// A worker spins for this long before it sleeps. So it stays awake from one inference to the next, and yet an idle
// notebook uses no CPU.
static const int64_t SPIN_NS = 1000 * 1000;

#if defined(__APPLE__) && defined(__aarch64__)
enum { CACHE_LINE = 128 };
#else
enum { CACHE_LINE = 64 };
#endif
enum { SPINS_PER_YIELD = 256, UNPINNED = -1 };

// The items that one thread starts on. A thread that has finished its own share takes items from the other shares.
typedef struct {
    alignas(CACHE_LINE) atomic_size_t next;
    size_t end;
} share;

typedef struct {
    armnb_function run;
    armnb_work work;
    size_t scratch_size, grain, threads;
    bool flushes;
    const int *cores;
    int64_t *times;
    size_t times_stride;
    atomic_int status;
    share shares[ARMNB_MAX_THREADS];
} job;

typedef enum { IDLE, POSTED, RUNNING } mailbox;

typedef struct worker {
    alignas(CACHE_LINE) atomic_int state;
    job *job;
    size_t rank;
    atomic_bool asleep;
    alignas(CACHE_LINE) atomic_bool borrowed;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
} worker;

static worker workers[ARMNB_MAX_THREADS];
static atomic_size_t worker_count;
static size_t core_count;
static pthread_mutex_t hiring = PTHREAD_MUTEX_INITIALIZER;

// ---- Doing a job ----

static void work_on(job *job, size_t rank) {
    armnb_work work = job->work;
    work.scratch = (char *)work.scratch + rank * job->scratch_size;
    const int64_t start = job->times ? armnb_now() : 0;
    bool has_worked = false;
    for (size_t turn = 0; turn < job->threads; turn++) {
        share *share = &job->shares[(rank + turn) % job->threads];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            const size_t begin = atomic_fetch_add_explicit(&share->next, job->grain, memory_order_relaxed);
            if (begin >= share->end) break;
            job->run(&work, begin, begin + job->grain < share->end ? begin + job->grain : share->end);
            has_worked = true;
        }
    }
    if (job->times && has_worked) {
        job->times[rank * job->times_stride] = start;
        job->times[rank * job->times_stride + 1] = armnb_now();
    }
    if (work.status != ARMNB_OK) atomic_store(&job->status, work.status);
}

// Does one turn of a waiting loop. Now and then it yields the core, in case the awaited thread needs this very core.
static bool spin(unsigned turn) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    if (turn % SPINS_PER_YIELD) return false;
    sched_yield();
    return true;
}

static bool claim(worker *worker, mailbox next) {
    int expected = POSTED;
    return atomic_compare_exchange_strong(&worker->state, &expected, next);
}

static void await_job(worker *self) {
    int64_t sleep_at = armnb_now() + SPIN_NS;
    for (unsigned turn = 1; atomic_load(&self->state) != POSTED || !claim(self, RUNNING); turn++) {
        if (!spin(turn) || armnb_now() < sleep_at) continue;
        pthread_mutex_lock(&self->mutex);
        atomic_store(&self->asleep, true);
        if (atomic_load(&self->state) != POSTED) pthread_cond_wait(&self->wake, &self->mutex);
        atomic_store(&self->asleep, false);
        pthread_mutex_unlock(&self->mutex);
        sleep_at = armnb_now() + SPIN_NS;
    }
}

static void *serve(void *argument) {
    worker *self = argument;
    armnb_prefer_fast_cores();
    const armnb_affinity anywhere = armnb_get_affinity();
    const uint64_t usual_mode = get_float_mode();
    bool is_flushing = false;
    for (int pinned = UNPINNED;;) {
        await_job(self);
        const int core = self->job->cores ? self->job->cores[self->rank] : UNPINNED;
        if (core != pinned) core == UNPINNED ? armnb_set_affinity(&anywhere) : armnb_pin(core);
        pinned = core;
        flush_subnormals(&is_flushing, self->job->flushes, usual_mode);
        work_on(self->job, self->rank);
        atomic_store_explicit(&self->state, IDLE, memory_order_release);
    }
    return NULL;
}

static void post(worker *worker, job *job, size_t rank) {
    worker->job = job;
    worker->rank = rank;
    atomic_store(&worker->state, POSTED);
    if (atomic_load(&worker->asleep)) {
        pthread_mutex_lock(&worker->mutex);
        pthread_cond_signal(&worker->wake);
        pthread_mutex_unlock(&worker->mutex);
    }
}

// All items are taken by now, so a worker that has not yet started is not waited for: its post is withdrawn.
static void collect(worker *worker) {
    if (atomic_load(&worker->state) == POSTED && claim(worker, IDLE)) return;
    for (unsigned turn = 1; atomic_load_explicit(&worker->state, memory_order_acquire) != IDLE; turn++) spin(turn);
}

armnb_status armnb_team_run(armnb_team *team, const armnb_step *step, const armnb_work *work, const armnb_call *call) {
    job job;
    job.run = step->run;
    job.work = *work;
    job.scratch_size = call->scratch_size;
    job.times = call->thread_times ? call->thread_times + 2 * call->position : NULL;
    job.times_stride = call->thread_stride;
    job.grain = step->grain;
    job.flushes = step->flushes;
    job.cores = team->cores;
    job.threads = step->threads <= team->size ? step->threads : team->size + 1;
    atomic_init(&job.status, ARMNB_OK);
    // Contiguous shares give a thread the same rows in one layer after another, which keeps them in its cache.
    for (size_t rank = 0; rank < job.threads; rank++) {
        atomic_init(&job.shares[rank].next, step->items * rank / job.threads);
        job.shares[rank].end = step->items * (rank + 1) / job.threads;
    }

    for (size_t rank = 1; rank < job.threads; rank++) post(team->workers[rank - 1], &job, rank);
    work_on(&job, 0);
    for (size_t rank = 1; rank < job.threads; rank++) collect(team->workers[rank - 1]);
    return (armnb_status)atomic_load(&job.status);
}

// ---- Starting and lending workers ----

// A forked child has none of its parent's threads, so it starts again with no workers.
static void forget_workers(void) {
    atomic_store(&worker_count, 0);
    pthread_mutex_init(&hiring, NULL);
}

__attribute__((constructor)) static void set_up(void) {
    const long cores = sysconf(_SC_NPROCESSORS_ONLN);
    core_count = cores < 1 ? 1 : cores > ARMNB_MAX_THREADS ? ARMNB_MAX_THREADS : (size_t)cores;
    pthread_atfork(NULL, NULL, forget_workers);
}

static bool start(worker *worker) {
    atomic_store(&worker->state, IDLE);
    atomic_store(&worker->asleep, false);
    atomic_store(&worker->borrowed, true);
    pthread_mutex_init(&worker->mutex, NULL);
    pthread_cond_init(&worker->wake, NULL);

    // The new thread inherits this mask. Signals are for Python's threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const bool started = pthread_create(&thread, NULL, serve, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) pthread_detach(thread);
    return started;
}

static void gather(armnb_team *team, size_t wanted) {
    team->size = 0;
    const size_t known = atomic_load(&worker_count);
    for (size_t i = 0; i < known && team->size < wanted; i++) {
        if (!atomic_exchange(&workers[i].borrowed, true)) team->workers[team->size++] = &workers[i];
    }

    // Calls that run side by side grow the pool only as far as there are cores for it.
    const size_t limit = wanted > core_count - 1 ? wanted : core_count - 1;
    if (team->size == wanted || known >= limit) return;
    pthread_mutex_lock(&hiring);
    for (size_t i = atomic_load(&worker_count); i < limit && team->size < wanted && start(&workers[i]); i++) {
        team->workers[team->size++] = &workers[i];
        atomic_store(&worker_count, i + 1);
    }
    pthread_mutex_unlock(&hiring);
}

void armnb_team_borrow(armnb_team *team, size_t wanted, const int *cores) {
    gather(team, wanted);  // first, since a new worker inherits the caller's cores
    team->cores = cores;
    if (cores) {
        team->callers = armnb_get_affinity();
        armnb_pin(cores[0]);
    }
}

void armnb_team_return(armnb_team *team) {
    if (team->cores) armnb_set_affinity(&team->callers);
    for (size_t i = 0; i < team->size; i++) atomic_store(&team->workers[i]->borrowed, false);
}
