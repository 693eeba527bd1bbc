#define _GNU_SOURCE
#include "affinity.h"

#ifdef __linux__
#include <sched.h>

armnb_affinity armnb_get_affinity(void) {
    armnb_affinity affinity = {0};
    sched_getaffinity(0, sizeof affinity, (cpu_set_t *)&affinity);
    return affinity;
}

void armnb_set_affinity(const armnb_affinity *affinity) {
    sched_setaffinity(0, sizeof *affinity, (const cpu_set_t *)affinity);
}
#else
armnb_affinity armnb_get_affinity(void) { return (armnb_affinity){0}; }
void armnb_set_affinity(const armnb_affinity *affinity) { (void)affinity; }
#endif

#ifdef __APPLE__
#include <pthread/qos.h>

void armnb_prefer_fast_cores(void) { pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0); }
#else
void armnb_prefer_fast_cores(void) {}
#endif

void armnb_pin(int core) {
    armnb_affinity one = {0};
    one.mask[core / 64] = (uint64_t)1 << core % 64;
    armnb_set_affinity(&one);
}
