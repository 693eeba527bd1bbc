// The part of making a plan that has to visit every step: its threads, and the scratch memory.
//
// Sharing a step among threads costs a handover. It also costs to change between shared and unshared steps, since most
// of a tensor then moves from one core's cache to another's. So the choice is made for the whole run, as the cheapest
// path through it.
#include <math.h>
#include <stdbool.h>

#include "armnb.h"

enum { MOST_BYTES_PER_CYCLE = 16 };

// Whether the cheapest path that runs a step alone, or shared, has shared the step before.
enum { ALONE_AFTER_SHARED = 1, SHARED_AFTER_SHARED = 2 };

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

static size_t worthwhile_pieces(const armnb_step *step, armnb_handover handover) {
    const double pieces = (double)step->cycles / (2 * handover.per_thread);
    return pieces < 1 ? 1 : pieces > INT32_MAX ? INT32_MAX : (size_t)pieces;
}

// Returns the bytes that a step would pull from another core's cache. A gather or a slice reads only a part of its
// inputs, so the step's cycles also limit this number.
static double moved_bytes(const armnb_step *step, const armnb_cost *cost, size_t cache) {
    const size_t cycles = smaller(step->cycles, cache);
    return (double)smaller(smaller(cost->read_bytes, cycles * MOST_BYTES_PER_CYCLE), cache);
}

// Leaves in each step the threads that it would have if shared, and in `grain` the flags above. Returns whether the
// cheapest path shares its last step.
static bool find_paths(armnb_step *steps, const armnb_cost *costs, size_t count, size_t threads,
                       armnb_handover handover) {
    double alone = 0, shared = INFINITY;  // the cheapest ways to get here, by how the latest step ran
    for (size_t i = 0; i < count; i++) {
        if (steps[i].items == 0) {  // it does nothing, and so moves nothing
            steps[i].threads = 1;
            steps[i].grain = SHARED_AFTER_SHARED;
            continue;
        }
        const size_t team =
            smaller(smaller(threads, steps[i].items), larger(2, worthwhile_pieces(&steps[i], handover)));
        const double moved = moved_bytes(&steps[i], &costs[i], handover.private_cache);
        const double change = handover.per_moved_byte * moved * (1 - 1.0 / (double)threads);
        const double cycles = (double)steps[i].cycles;
        const bool to_alone = shared + change < alone, stays_shared = shared < alone + change;
        const double before_alone = to_alone ? shared + change : alone;
        const double before_shared = stays_shared ? shared : alone + change;
        alone = before_alone + cycles;
        shared = team > 1 ? before_shared + cycles / (double)team + handover.per_thread : INFINITY;
        steps[i].threads = team;
        steps[i].grain = (to_alone ? ALONE_AFTER_SHARED : 0) | (stays_shared ? SHARED_AFTER_SHARED : 0);
    }
    return shared < alone;
}

size_t armnb_choose_threads(armnb_step *steps, const armnb_cost *costs, size_t count, size_t threads,
                            armnb_handover handover) {
    bool is_shared = find_paths(steps, costs, count, threads, handover);
    size_t most = 1;
    for (size_t i = count; i-- > 0;) {
        armnb_step *step = &steps[i];
        if (!is_shared) step->threads = 1;
        is_shared = step->grain & (is_shared ? SHARED_AFTER_SHARED : ALONE_AFTER_SHARED);

        const size_t worthwhile = larger(1, worthwhile_pieces(&steps[i], handover) / step->threads);
        const size_t pieces_each = step->threads > 1 ? smaller(costs[i].pieces_per_thread, worthwhile) : 1;
        step->grain = divide_up(divide_up(step->items, step->threads), pieces_each);
        most = larger(most, step->threads);
    }
    return most;
}

size_t armnb_scratch_size(const armnb_step *steps, const armnb_cost *costs, size_t count) {
    size_t most = 0;
    for (size_t i = 0; i < count; i++) {
        if (costs[i].scratch_size && steps[i].items > 0) most = larger(most, costs[i].scratch_size(steps[i].params));
    }
    return most;
}
