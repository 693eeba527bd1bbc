// The process's worker threads. They are started on first use and then stay.
#pragma once
#include "affinity.h"
#include "armnb.h"

// The workers that one call has to itself.
typedef struct {
    size_t size;
    const int *cores;
    armnb_affinity callers;  // where the calling thread could run before it was pinned
    struct worker *workers[ARMNB_MAX_THREADS];
} armnb_team;

// Takes up to `wanted` idle workers. It never waits: if other calls hold them, the team is smaller.
// With `cores`, the caller is pinned to the first until the team is returned, and each worker to one of the others.
void armnb_team_borrow(armnb_team *team, size_t wanted, const int *cores);
void armnb_team_return(armnb_team *team);

// Shares the items of the call's current step between the calling thread and the team.
armnb_status armnb_team_run(armnb_team *team, const armnb_step *step, const armnb_work *work, const armnb_call *call);
