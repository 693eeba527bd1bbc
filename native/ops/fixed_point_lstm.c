// An LSTM in fixed point, which rounds and saturates as reference/fixed_point_lstm.py does.
//
// The matrix products run on the float tiles. Their terms are whole numbers, and Python has checked that the sums stay
// below 2^24, so they are exact.
#include "gemm.h"

INLINE int32_t held(int64_t x, int32_t low, int32_t high) { return x < low ? low : x > high ? high : (int32_t)x; }
INLINE int32_t saturated(int64_t x) { return held(x, INT16_MIN, INT16_MAX); }

// Returns x / 2^bits, with a half rounded away from zero.
INLINE int64_t shifted_right(int64_t x, int32_t bits) {
    const int64_t half = ((int64_t)1 << bits) >> 1;
    return (x + half - (x < 0 && bits > 0)) >> bits;
}

INLINE int64_t scaled(int32_t x, armnb_multiplier factor) {
    const int32_t left = factor.exponent > 0 ? factor.exponent : 0;
    const int64_t widened = held(x * ((int64_t)1 << left), INT32_MIN, INT32_MAX);
    return shifted_right((widened * factor.mantissa + (1 << 30)) >> 31, left - factor.exponent);
}

INLINE int32_t look_up(const int16_t *table, int32_t x) { return table[x - INT16_MIN]; }

// The scratch buffer holds the hidden state's steps, and then the sums that the gates take from them.
static size_t gate_width(const armnb_recurrent *sequence) { return round_up(sequence->units, ARMNB_WIDEST_VECTOR); }

static size_t scratch_size(const void *params) {
    const armnb_recurrent *sequence = &((const armnb_fixed_point_lstm *)params)->sequence;
    return (gate_width(sequence) + sequence->product.out_channels) * sizeof(float);
}

// Updates `hidden` and `cell` from the sums of the gates input (unless `cifg`), forget, cell and output.
static void apply_gates(const armnb_fixed_point_lstm *layer, const float *from_input, const float *from_state,
                        int8_t *hidden, int16_t *cell) {
    const size_t gates = layer->cifg ? 3 : 4, width = gate_width(&layer->sequence);
    for (size_t unit = 0; unit < layer->sequence.units; unit++) {
        int32_t sums[4] = {0};
        for (size_t gate = 0; gate < gates; gate++) {
            const size_t i = gate * width + unit;
            const int32_t input_part = saturated(scaled((int32_t)from_input[i], layer->input_multipliers[i]));
            sums[4 - gates + gate] =
                saturated(input_part + scaled((int32_t)from_state[i], layer->state_multipliers[i]));
        }
        const int32_t forget = look_up(layer->sigmoid, sums[1]);
        const int32_t admit = layer->cifg ? INT16_MAX - forget : look_up(layer->sigmoid, sums[0]);
        const int64_t admitted =
            shifted_right(admit * look_up(layer->gate_tanh, sums[2]), 15 + layer->cell_integer_bits);
        cell[unit] =
            (int16_t)held(shifted_right(forget * cell[unit], 15) + admitted, layer->cell_low, layer->cell_high);
        const int32_t shown = look_up(layer->sigmoid, sums[3]) * look_up(layer->cell_tanh, cell[unit]);
        const int64_t stored = scaled(shown, layer->hidden_multiplier) + layer->sequence.hidden.zero_point;
        hidden[unit] = (int8_t)held(stored, INT8_MIN, INT8_MAX);
    }
}

static void run_sequence(armnb_work *work, size_t number) {
    const armnb_fixed_point_lstm *layer = work->params;
    const armnb_recurrent *sequence = &layer->sequence;
    const armnb_convolution *product = &sequence->product;
    const size_t units = sequence->units;
    int8_t *hidden = (int8_t *)work->more_outputs[0] + number * units;
    int16_t *cell = (int16_t *)work->more_outputs[1] + number * units;
    memcpy(hidden, (const int8_t *)work->inputs[1] + number * units, units * sizeof *hidden);
    memcpy(cell, (const int16_t *)work->inputs[2] + number * units, units * sizeof *cell);

    float *steps = work->scratch, *sums = steps + gate_width(sequence);
    armnb_gemm_block block = {.layer = product, .input = (const char *)steps, .rows = 1, .depth = units};
    for (size_t step = 0; step < sequence->steps; step++) {
        for (size_t unit = 0; unit < units; unit++) steps[unit] = (float)(hidden[unit] - sequence->hidden.zero_point);
        for (block.column = 0; block.column < product->out_channels; block.column += product->gemm->columns) {
            block.weights = (const float *)product->weights + block.column * units;
            block.ahead = block.weights;
            block.output = sums + block.column;
            product->gemm->multiply(&block);
        }
        const size_t time = sequence->reverse ? sequence->steps - 1 - step : step;
        const size_t row = time * sequence->step_stride + number * sequence->batch_stride;
        apply_gates(layer, (const float *)work->inputs[0] + row * product->out_channels, sums, hidden, cell);
        memmove((int8_t *)work->output + row * units, hidden, units);  // for a single step they are the same memory
    }
}

static void fixed_point_lstm(armnb_work *work, size_t begin, size_t end) {
    for (size_t number = begin; number < end; number++) run_sequence(work, number);
}

KERNEL_TABLE(fixed_point_lstm) = {
    KERNEL("fixed_point_lstm", "fixed_point_lstm", .run = fixed_point_lstm, .scratch_size = scratch_size),
    END_OF_TABLE,
};
