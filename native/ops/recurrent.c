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

// The scratch memory holds the states and the sums, and then whatever a product on integers needs.
static size_t states_and_sums_size(const armnb_recurrent *layer) {
    return round_up(MOST_ROWS * 2 * (state_length(layer) + layer->product.out_channels) * sizeof(float), 64);
}

// The product on integers, for this many states.
static armnb_scaled_product rounded_product(const armnb_recurrent *layer, size_t rows) {
    armnb_scaled_product rounded = layer->rounded;
    rounded.product.batch = rounded.product.block_rows = rows;
    rounded.product.in_stride = state_length(layer);
    return rounded;
}

static size_t scratch_size(const void *params) {
    const armnb_recurrent *layer = params;
    const armnb_scaled_product rounded = rounded_product(layer, MOST_ROWS);
    return states_and_sums_size(layer) + (rounded.product.gemm ? rounded.product.gemm->scratch_size(&rounded) : 0);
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
INLINE vf32 gru_gate(const float *from_input, const float *from_state, size_t at) {
    return vf32_sigmoid(vf32_load(from_input + at) + vf32_load(from_state + at));
}

// `remembered` is the new gate's sum from the state. If the reset gate has been applied to the state, it `is_reset`.
INLINE void gru_gates(float *hidden, const float *from_input, const float *from_state, const float *remembered,
                      size_t width, bool is_reset) {
    for (size_t i = 0; i < width; i += LANES) {
        const vf32 update = gru_gate(from_input, from_state, i);
        const vf32 reset = is_reset ? vf32_splat(1) : gru_gate(from_input, from_state, width + i);
        const vf32 fresh = vf32_tanh(vf32_load(from_input + 2 * width + i) + reset * vf32_load(remembered + i));
        vf32_store(hidden + i, update * vf32_load(hidden + i) + (1 - update) * fresh);
    }
}

// Multiplies `rows` states by the panels of recurrent weights that hold these columns.
static void multiply_states(const armnb_recurrent *layer, const float *states, size_t rows, range columns,
                            float *sums) {
    const armnb_convolution *product = &layer->product;
    const size_t panel = product->gemm->columns, units = layer->units, first = columns.begin / panel * panel;
    const size_t as_one_row = rows == 1 ? panels_for_one_row(product->gemm, (columns.end - first) / panel) * panel : 0;
    multiply_one_row(product, states, units, first, first + as_one_row, sums, NULL);
    armnb_gemm_block block = {.layer = product,
                              .input = (const char *)states,
                              .input_stride = state_length(layer) * sizeof(float),
                              .rows = rows,
                              .depth = units};
    for (block.column = first + as_one_row; block.column < columns.end; block.column += panel) {
        block.weights = (const float *)product->weights + block.column * units;
        block.ahead = block.weights;
        block.output = sums + block.column;
        product->gemm->multiply(&block);
    }
}

// Rounds each of `rows` states to 8 bits, and multiplies them by all the recurrent weights.
static void multiply_rounded_states(const armnb_work *work, const float *states, size_t rows, float *sums) {
    const armnb_recurrent *layer = work->params;
    const armnb_scaled_product rounded = rounded_product(layer, rows);
    armnb_work part = {.params = &rounded,
                       .inputs = {states},
                       .output = sums,
                       .scratch = (char *)work->scratch + states_and_sums_size(layer)};
    rounded.product.gemm->run(&part, 0, divide_up(rows, rounded.product.gemm->rows));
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

    // A GRU has no cell. If it resets before the product, that room holds the reset states.
    const size_t channels = product->out_channels;
    const bool resets_before = !has_cell && layer->resets_before;
    float *late_sums = resets_before ? sums + rows * channels : sums;
    for (size_t step = 0; step < layer->steps; step++) {
        const size_t time = layer->reverse ? layer->steps - 1 - step : step;
        const size_t first_row = time * layer->step_stride + first * layer->batch_stride;
        const float *inputs = (const float *)work->inputs[0] + first_row * channels;
        if (layer->rounded.product.gemm) {
            multiply_rounded_states(work, hidden, rows, sums);
        } else {
            multiply_states(layer, hidden, rows, (range){0, resets_before ? 2 * width : channels}, sums);
        }
        for (size_t r = 0; resets_before && r < rows; r++) {
            for (size_t i = 0; i < width; i += LANES) {
                const vf32 reset =
                    gru_gate(inputs + r * layer->batch_stride * channels, sums + r * channels, width + i);
                vf32_store(cell + r * length + i, reset * vf32_load(hidden + r * length + i));
            }
        }
        if (resets_before) multiply_states(layer, cell, rows, (range){2 * width, channels}, late_sums);
        for (size_t r = 0; r < rows; r++) {
            const size_t row = first_row + r * layer->batch_stride;
            const float *from_input = inputs + r * layer->batch_stride * channels, *from_state = sums + r * channels;
            if (has_cell) {
                lstm_gates(hidden + r * length, cell + r * length, from_input, from_state, width, layer->cell_clip);
                store_state(work->more_outputs[1], first + r, cell + r * length, units, &layer->cell);
            } else {
                gru_gates(hidden + r * length, from_input, from_state, late_sums + r * channels + 2 * width, width,
                          resets_before);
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
