// Loops that do one thing each, as fast as one core can: the limits against which a profile sets its workloads.
#include "gemm.h"

enum { CHAINS = 12 };  // enough to hide the latency on every CPU, and few enough for 16 registers
enum { STREAMS = 8 };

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

// Items: the same 8-bit tile, again and again. Its instructions differ too much between CPUs for a loop like the above.
static void tiles(armnb_work *work, size_t begin, size_t end) {
    const armnb_convolution *layer = work->params;
    const armnb_gemm_block block = {.layer = layer,
                                    .input = work->inputs[0],
                                    .input_stride = layer->in_channels * layer->gemm->input_size,
                                    .rows = layer->gemm->rows,
                                    .depth = layer->in_channels,
                                    .weights = layer->weights,
                                    .output = work->output};
    for (size_t round = begin; round < end; round++) layer->gemm->multiply(&block);
}

// Items: passes over an input of `length` integers, a multiple of STREAMS vectors. The input is cut into `parts` that
// are read side by side.
static inline void read_parts(armnb_work *work, size_t begin, size_t end, const size_t parts) {
    const size_t part_length = ((const armnb_rows *)work->params)->length / parts, vectors = STREAMS / parts;
    vi32 seen[STREAMS] = {0};
    for (size_t pass = begin; pass < end; pass++) {
        const int32_t *memory = work->inputs[0];
        OPAQUE(memory);
        __asm__ volatile("" ::: "memory");  // without this, the compiler reads the memory only once
        for (size_t i = 0; i < part_length; i += vectors * LANES) {
            UNROLL for (size_t s = 0; s < STREAMS; s++) {
                seen[s] |= vi32_load(memory + s / vectors * part_length + i + s % vectors * LANES);
            }
        }
    }
    memcpy(work->output, seen, sizeof seen);
}

static void reads(armnb_work *work, size_t begin, size_t end) { read_parts(work, begin, end, 1); }

// A CPU fetches ahead in each part, so several parts can arrive faster than one. A layer has several operands too.
static void reads_in_parts(armnb_work *work, size_t begin, size_t end) { read_parts(work, begin, end, 4); }

KERNEL_TABLE(peak) = {
    KERNEL("peak", "multiply_adds", .run = multiply_adds, .rows = CHAINS),
    KERNEL("peak_quantized", "tiles", .run = tiles),
    KERNEL("peak_reading", "reads", .run = reads, .rows = STREAMS),
    KERNEL("peak_reading", "reads_in_parts", .run = reads_in_parts, .rows = STREAMS),
    END_OF_TABLE,
};
