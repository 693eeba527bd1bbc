#include <time.h>

#include "armnb.h"

// On macOS, CLOCK_MONOTONIC counts whole microseconds, and many workloads take less than one.
#ifdef __APPLE__
#define FINEST_CLOCK CLOCK_UPTIME_RAW
#else
#define FINEST_CLOCK CLOCK_MONOTONIC
#endif

int64_t armnb_now(void) {
    struct timespec now;
    clock_gettime(FINEST_CLOCK, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#ifdef __APPLE__
#include <libproc.h>
#include <mach/mach_time.h>
#include <unistd.h>

int64_t armnb_runnable_time(void) {
    struct rusage_info_v4 usage;
    mach_timebase_info_data_t tick;  // the time is counted in ticks, which are no nanoseconds on Apple silicon
    if (proc_pid_rusage(getpid(), RUSAGE_INFO_V4, (rusage_info_t *)&usage) || mach_timebase_info(&tick)) return 0;
    return (int64_t)(usage.ri_runnable_time * tick.numer / tick.denom);
}
#else
int64_t armnb_runnable_time(void) { return 0; }
#endif
