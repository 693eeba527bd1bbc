// LSTM and GRU over a sequence.
//
// What the gates take from the input was computed for all steps at once, in one large matrix product. Here is the
// part that cannot be: for each step, the hidden state times the recurrent weights, and then the gates.
#include "convert.h"
#include "functions.h"
#include "gemm.h"
#include "one_row.h"

enum { MOST_ROWS = 12 };  // sequences that step together, and share each pass over the weights

static size_t gate_width(const armnb_recurrent *layer) { return round_up(layer->units, ARMNB_WIDEST_VECTOR); }

// A state in float, with room for the vectors that decode and encode overrun.
static size_t state_length(const armnb_recurrent *layer) { return gate_width(layer) + ENCODE_SLACK; }

static size_t scratch_size(const void *params) {
    const armnb_recurrent *layer = params;
    return MOST_ROWS * (2 * state_length(layer) + layer->product.out_channels) * sizeof(float);
}

// The gates are input, forget, cell and output.
INLINE void lstm_gates(float *hidden, float *cell, const float *from_input, const float *from_state, size_t width,
                       float clip) {
    for (size_t i = 0; i < width; i += LANES) {
        vf32 gates[4];
        UNROLL for (int g = 0; g < 4; g++) gates[g] =
            vf32_load(from_input + g * width + i) + vf32_load(from_state + g * width + i);
        const vf32 kept = vf32_sigmoid(gates[1]) * vf32_load(cell + i);
        vf32_store(cell + i, vf32_clamp(kept + vf32_sigmoid(gates[0]) * vf32_tanh(gates[2]), -clip, clip));
        vf32_store(hidden + i, vf32_sigmoid(gates[3]));
    }
    // In a loop of its own, since one long chain of functions would leave the CPU waiting.
    for (size_t i = 0; i < width; i += LANES)
        vf32_store(hidden + i, vf32_load(hidden + i) * vf32_tanh(vf32_load(cell + i)));
}

// The gates are update, reset and new.
INLINE void gru_gates(float *hidden, const float *from_input, const float *from_state, size_t width) {
    for (size_t i = 0; i < width; i += LANES) {
        const vf32 update = vf32_sigmoid(vf32_load(from_input + i) + vf32_load(from_state + i));
        const vf32 reset = vf32_sigmoid(vf32_load(from_input + width + i) + vf32_load(from_state + width + i));
        const vf32 fresh =
            vf32_tanh(vf32_load(from_input + 2 * width + i) + reset * vf32_load(from_state + 2 * width + i));
        vf32_store(hidden + i, update * vf32_load(hidden + i) + (1 - update) * fresh);
    }
}

INLINE void load_state(float *state, const void *tensor, size_t row, size_t units, const armnb_format *format) {
    decode(state, (const char *)tensor + row * units * element_size(format), units, format);
}

// The next step goes on from the values as they are stored.
INLINE void store_state(void *tensor, size_t row, float *state, size_t units, const armnb_format *format) {
    encode((char *)tensor + row * units * element_size(format), state, units, format);
    if (format->type != ARMNB_FLOAT32) load_state(state, tensor, row, units, format);
}

INLINE void run_sequences(armnb_work *work, size_t first, size_t rows, const bool has_cell) {
    const armnb_recurrent *layer = work->params;
    const armnb_convolution *product = &layer->product;
    const size_t units = layer->units, length = state_length(layer), width = gate_width(layer);
    float *hidden = work->scratch, *cell = hidden + rows * length, *sums = cell + rows * length;
    memset(hidden, 0, 2 * rows * length * sizeof(float));
    for (size_t r = 0; r < rows; r++) {
        load_state(hidden + r * length, work->inputs[1], first + r, units, &layer->hidden);
        if (has_cell) load_state(cell + r * length, work->inputs[2], first + r, units, &layer->cell);
    }

    armnb_gemm_block block = {.layer = product,
                              .input = (const char *)hidden,
                              .input_stride = length * sizeof(float),
                              .rows = rows,
                              .depth = units};
    const size_t panel = product->gemm->columns;
    const size_t as_one_row = rows == 1 ? panels_for_one_row(product->gemm, product->out_channels / panel) * panel : 0;
    for (size_t step = 0; step < layer->steps; step++) {
        multiply_one_row(product, hidden, units, 0, as_one_row, sums, NULL);
        for (block.column = as_one_row; block.column < product->out_channels; block.column += panel) {
            block.weights = (const float *)product->weights + block.column * units;
            block.ahead = block.weights;
            block.output = sums + block.column;
            product->gemm->multiply(&block);
        }
        const size_t time = layer->reverse ? layer->steps - 1 - step : step;
        for (size_t r = 0; r < rows; r++) {
            const size_t row = time * layer->step_stride + (first + r) * layer->batch_stride;
            const float *from_input = (const float *)work->inputs[0] + row * product->out_channels;
            const float *from_state = sums + r * product->out_channels;
            if (has_cell) {
                lstm_gates(hidden + r * length, cell + r * length, from_input, from_state, width, layer->cell_clip);
                store_state(work->more_outputs[1], first + r, cell + r * length, units, &layer->cell);
            } else {
                gru_gates(hidden + r * length, from_input, from_state, width);
            }
            store_state(work->output, row, hidden + r * length, units, &layer->hidden);
        }
    }
    for (size_t r = 0; r < rows; r++)
        store_state(work->more_outputs[0], first + r, hidden + r * length, units, &layer->hidden);
}

static void lstm(armnb_work *work, size_t begin, size_t end) {
    for (; begin < end; begin += MOST_ROWS) run_sequences(work, begin, min_size(MOST_ROWS, end - begin), true);
}

static void gru(armnb_work *work, size_t begin, size_t end) {
    for (; begin < end; begin += MOST_ROWS) run_sequences(work, begin, min_size(MOST_ROWS, end - begin), false);
}

KERNEL_TABLE(recurrent) = {
    KERNEL("lstm", "lstm", .run = lstm, .scratch_size = scratch_size),
    KERNEL("gru", "gru", .run = gru, .scratch_size = scratch_size),
    END_OF_TABLE,
};
