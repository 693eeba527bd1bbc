// A depthwise convolution and its neighbours, run together one output row at a time.
//
// In a mobile network, a 1x1 convolution expands an image to many channels, a depthwise one filters it, and another
// 1x1 convolution projects it back. The two tensors in between are large, and take little arithmetic for their size.
// Here they never exist as a whole. The expanded rows under the depthwise window take turns in a ring, and each
// filtered row is projected at once, so both stay in the cache.
//
// The three layers keep their own kernels. Each kernel is given a pointer that is moved so that its row of the whole
// tensor falls on the row in the scratch memory.
#include "vector.h"

static size_t ring_size(const armnb_chain *chain) {
    return chain->before ? round_up(span_of(&chain->y) * chain->input_row_size, 64) : 0;
}

static size_t filtered_size(const armnb_chain *chain) {
    return chain->after ? round_up(chain->output_row_size, 64) : 0;
}

// The scratch memory holds the ring, then the filtered row, and then whatever the kernels need for themselves.
static size_t scratch_size(const void *params) {
    const armnb_chain *chain = params;
    const size_t before = chain->before ? chain->scratch_before(chain->before->params) : 0;
    const size_t after = chain->after ? chain->scratch_after(chain->after->params) : 0;
    return ring_size(chain) + filtered_size(chain) + max_size(before, after);
}

// Returns where a tensor would start if its row number `row` lay at `place`.
static void *start_for(char *place, size_t row, size_t row_size) { return (void *)((uintptr_t)place - row * row_size); }

static armnb_work work_of(const armnb_step *step, const armnb_work *whole, void *scratch) {
    armnb_work work = {
        .params = step->params, .output = whole->output, .scratch = scratch, .then = step->then, .bases = whole->bases};
    for (size_t i = 0; i < ARMNB_MAX_INPUTS; i++) work.inputs[i] = address_of(whole->bases, step->inputs[i]);
    return work;
}

static void chain(armnb_work *whole, size_t begin, size_t end) {
    const armnb_chain *chain = whole->params;
    const armnb_sweep *y = &chain->y;
    char *ring = whole->scratch, *filtered = ring + ring_size(chain), *scratch = filtered + filtered_size(chain);
    armnb_work before = {0}, depthwise = work_of(chain->depthwise, whole, scratch), after = {0};
    if (chain->before) {
        before = work_of(chain->before, whole, scratch);
        depthwise.inputs[0] = ring;
        depthwise.ring_rows = span_of(y);
    }
    if (chain->after) after = work_of(chain->after, whole, scratch);

    size_t expanded = 0;  // the rows below this one are done; rows are counted through the whole batch
    for (size_t item = begin; item < end; item++) {
        for (size_t tap = 0; chain->before && tap < span_of(y); tap++) {
            const size_t in_y = item % y->count * y->stride + tap - y->before, row = item / y->count * y->size + in_y;
            if (in_y >= y->size || row < expanded) continue;
            before.output = start_for(ring + row % span_of(y) * chain->input_row_size, row, chain->input_row_size);
            chain->before->run(&before, row, row + 1);
            expanded = row + 1;
        }
        if (chain->after) after.inputs[0] = depthwise.output = start_for(filtered, item, chain->output_row_size);
        chain->depthwise->run(&depthwise, item, item + 1);
        if (chain->after) chain->after->run(&after, item, item + 1);
    }
}

KERNEL_TABLE(chain) = {
    KERNEL("chain", "chain", .run = chain, .scratch_size = scratch_size),
    END_OF_TABLE,
};
