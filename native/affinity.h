// Which cores the calling thread may run on. Only Linux lets a program choose; elsewhere these do nothing.
#pragma once
#include <stdint.h>

typedef struct {
    uint64_t mask[16];
} armnb_affinity;

armnb_affinity armnb_get_affinity(void);
void armnb_set_affinity(const armnb_affinity *affinity);
void armnb_pin(int core);
// macOS lets no thread choose its core. It prefers the performance cores for a thread that says a user waits for it.
void armnb_prefer_fast_cores(void);
