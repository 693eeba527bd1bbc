// Drives the executor and the pool from several threads, for ThreadSanitizer. scripts/test-sanitizers builds it.
//
// Each step reads, with plain loads, what other threads wrote in the step before, so a missing order is a race.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "affinity.h"
#include "armnb.h"

enum { CALLERS = 3, THREADS = 4, ROUNDS = 400, STEPS = 8, ITEMS = 2048, SCRATCH = 64, SLEEP_US = 3000 };
enum { FIRST = 1, SECOND = 2 };  // bases

static armnb_step steps[STEPS];
static int cores[THREADS], cancelled[ROUNDS];

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "pool_stress: %s\n", what);
    exit(1);
}

static void add_one_in_reverse(armnb_work *work, size_t begin, size_t end) {
    const int *from = work->inputs[0];
    int *to = work->output, *scratch = work->scratch;
    for (size_t i = begin; i < end; i++) {
        *scratch = from[ITEMS - 1 - i];
        if (*scratch < 0) work->status = ARMNB_BAD_DATA;
        to[i] = *scratch + 1;
    }
}

// Returns how many steps a worker took part in.
static void *call_often(void *argument) {
    size_t shared = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int first[ITEMS], second[ITEMS];
        _Alignas(SCRATCH) char scratch[THREADS * SCRATCH];
        int64_t times[2 * STEPS], thread_times[THREADS][2 * STEPS] = {0};
        void *bases[] = {NULL, first, second};
        armnb_call call = {bases, scratch,       SCRATCH,   THREADS, round % 7 ? NULL : cores,
                           times, *thread_times, 2 * STEPS, NULL, 0, 0};
        const int is_bad = round % 10 == 3, may_be_cancelled = round % 10 == 5;
        for (int i = 0; i < ITEMS; i++) first[i] = i + round;
        if (is_bad) first[0] = -1;
        if (may_be_cancelled && !argument) armnb_cancel(&cancelled[round]);

        armnb_status status;
        while ((status = armnb_execute(steps, call.position, STEPS, &call, &cancelled[round])) == ARMNB_PAUSED) {
        }
        if (status == ARMNB_CANCELLED) {
            require(may_be_cancelled, "a call was cancelled by no one");
        } else {
            require(status == (is_bad ? ARMNB_BAD_DATA : ARMNB_OK), "a thread's status was lost");
            for (int i = 0; !is_bad && i < ITEMS; i++) require(first[i] == i + round + STEPS, "a result is wrong");
        }
        for (int step = 0; step < STEPS; step++) shared += thread_times[1][2 * step] != 0;
        if (round % 20 == 0) usleep(SLEEP_US);  // long enough for the workers to fall asleep
    }
    return (void *)shared;
}

int main(void) {
    const armnb_affinity allowed = armnb_get_affinity();
    for (int core = 0, found = 0; found < THREADS; core = (core + 1) % (int)(8 * sizeof allowed)) {
        if (allowed.mask[core / 64] >> core % 64 & 1) cores[found++] = core;
    }
    for (size_t i = 0; i < STEPS; i++) {
        steps[i] =
            (armnb_step){.run = add_one_in_reverse, .items = ITEMS, .threads = 1 + (i + 1) % THREADS, .grain = 50};
        steps[i].inputs[0].base = i % 2 ? SECOND : FIRST;
        steps[i].output.base = i % 2 ? FIRST : SECOND;
    }
    pthread_t callers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        require(!pthread_create(&callers[i], NULL, call_often, (void *)i), "no thread");
    size_t shared = 0;
    for (size_t i = 0; i < CALLERS; i++) {
        void *count;
        pthread_join(callers[i], &count);
        shared += (size_t)count;
    }
    shared += (size_t)call_often(NULL);  // alone, so that a core is free for the workers
    require(shared > 0, "no worker took part, so nothing was tested");
    printf("pool_stress: workers took part in %zu steps\n", shared);
}
