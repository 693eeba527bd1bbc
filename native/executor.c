// Runs a plan's steps in order, and times each if the call is recorded.
#include "ops/common.h"
#include "pool.h"
#include "subnormals.h"

// Python runs its signal handlers only between calls. This is soon enough for a person pressing Ctrl-C.
static const int64_t PAUSE_AFTER_NS = 250 * 1000 * 1000;

// A tiny step takes less time than reading the clock. So a call that is not recorded reads it only this often.
static const size_t CYCLES_BETWEEN_READINGS = 100 * 1000;

static armnb_status run_step(const armnb_step *step, const armnb_call *call, armnb_team *team) {
    if (step->items == 0) return ARMNB_OK;
    armnb_work work = {.params = step->params,
                       .output = address_of(call->bases, step->output),
                       .scratch = call->scratch,
                       .then = step->then,
                       .bases = call->bases};
    for (size_t i = 0; i < ARMNB_MAX_INPUTS; i++) work.inputs[i] = address_of(call->bases, step->inputs[i]);
    for (size_t i = 0; i < ARMNB_MORE_OUTPUTS; i++)
        work.more_outputs[i] = address_of(call->bases, step->more_outputs[i]);

    if (step->threads > 1 && team->size > 0) return armnb_team_run(team, step, &work, call);
    step->run(&work, 0, step->items);
    return work.status;
}

armnb_status armnb_execute(const armnb_step *steps, size_t begin, size_t end, armnb_call *call, const int *cancelled) {
    armnb_team team;
    armnb_team_borrow(&team, call->threads - 1, call->cores);

    armnb_status status = ARMNB_OK;
    int64_t now = armnb_now();
    const int64_t pause_at = now + PAUSE_AFTER_NS;
    const uint64_t usual_mode = get_float_mode();
    bool is_flushing = false;
    size_t untimed_cycles = 0;
    for (size_t i = begin; i < end && status == ARMNB_OK; i++) {
        call->position = i;
        if (__atomic_load_n(cancelled, __ATOMIC_RELAXED)) {
            status = ARMNB_CANCELLED;
        } else if (now > pause_at) {
            status = ARMNB_PAUSED;
        } else {
            flush_subnormals(&is_flushing, steps[i].flushes, usual_mode);
            call->times[2 * i] = now;
            status = run_step(&steps[i], call, &team);
            untimed_cycles += steps[i].cycles;
            if (call->thread_times || untimed_cycles >= CYCLES_BETWEEN_READINGS) now = armnb_now(), untimed_cycles = 0;
            call->times[2 * i + 1] = now;
        }
    }

    for (size_t i = 0; i < call->move_count && status == ARMNB_OK; i++)
        memcpy(call->moves[i].to, call->moves[i].from, call->moves[i].size);
    flush_subnormals(&is_flushing, false, usual_mode);
    armnb_team_return(&team);
    return status;
}

void armnb_cancel(int *cancelled) { __atomic_store_n(cancelled, 1, __ATOMIC_RELAXED); }
