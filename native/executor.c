// Runs a plan's steps in order, and times each.
#include "pool.h"

// Python runs its signal handlers only between calls. This is soon enough for a person pressing Ctrl-C.
static const int64_t PAUSE_AFTER_NS = 250 * 1000 * 1000;

static void *locate(const armnb_call *call, armnb_address address) {
    return (void *)((uintptr_t)call->bases[address.base] + address.offset);
}

static armnb_status run_step(const armnb_step *step, const armnb_call *call, armnb_team *team) {
    armnb_work work = {
        .params = step->params, .output = locate(call, step->output), .scratch = call->scratch, .then = step->then};
    for (size_t i = 0; i < ARMNB_MAX_INPUTS; i++) work.inputs[i] = locate(call, step->inputs[i]);
    for (size_t i = 0; i < ARMNB_MORE_OUTPUTS; i++) work.more_outputs[i] = locate(call, step->more_outputs[i]);

    if (step->threads > 1 && team->size > 0) return armnb_team_run(team, step, &work, call);
    if (step->items > 0) step->run(&work, 0, step->items);
    return work.status;
}

armnb_status armnb_execute(const armnb_step *steps, size_t begin, size_t end, armnb_call *call, const int *cancelled) {
    armnb_team team;
    armnb_team_borrow(&team, call->threads - 1, call->cores);

    armnb_status status = ARMNB_OK;
    int64_t now = armnb_now();
    const int64_t pause_at = now + PAUSE_AFTER_NS;
    for (size_t i = begin; i < end && status == ARMNB_OK; i++) {
        call->position = i;
        if (__atomic_load_n(cancelled, __ATOMIC_RELAXED)) {
            status = ARMNB_CANCELLED;
        } else if (now > pause_at) {
            status = ARMNB_PAUSED;
        } else {
            call->times[2 * i] = now;
            status = run_step(&steps[i], call, &team);
            call->times[2 * i + 1] = now = armnb_now();
        }
    }

    armnb_team_return(&team);
    return status;
}

void armnb_cancel(int *cancelled) { __atomic_store_n(cancelled, 1, __ATOMIC_RELAXED); }
