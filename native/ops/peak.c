// Nothing but independent multiply-adds: the most float arithmetic that one core can do.
#include "vector.h"

enum { CHAINS = 12 };  // enough to hide the latency on every CPU, and few enough for 16 registers

// Items: rounds of CHAINS vector multiply-adds.
static void multiply_adds(armnb_work *work, size_t begin, size_t end) {
    float *memory = work->output;
    const vf32 x = vf32_load(memory);
    vf32 sums[CHAINS];
    UNROLL for (int c = 0; c < CHAINS; c++) sums[c] = vf32_load(memory + c * LANES);
    for (size_t round = begin; round < end; round++) {
        UNROLL for (int c = 0; c < CHAINS; c++) sums[c] = vf32_fma(sums[c], x, sums[c]);
    }
    UNROLL for (int c = 0; c < CHAINS; c++) vf32_store(memory + c * LANES, sums[c]);
}

KERNEL_TABLE(peak) = {
    KERNEL("peak", "multiply_adds", .run = multiply_adds, .rows = CHAINS),
    END_OF_TABLE,
};
