// RotaryEmbedding: each pair of channels is turned by an angle that depends on the position.
#include "vector.h"

// The loops are plain, since the compiler vectorizes them.
INLINE void turn_pairs(float *restrict to, const float *from, const float *cosines, const float *sines, size_t pairs,
                       const bool is_interleaved, const bool share_angles) {
    for (size_t pair = 0; pair < pairs; pair++) {
        const size_t first = is_interleaved ? 2 * pair : pair, second = is_interleaved ? first + 1 : pair + pairs;
        const size_t first_angle = share_angles ? pair : first, second_angle = share_angles ? pair : second;
        to[first] = from[first] * cosines[first_angle] - from[second] * sines[first_angle];
        to[second] = from[second] * cosines[second_angle] + from[first] * sines[second_angle];
    }
}

static void rotary(armnb_work *work, size_t begin, size_t end) {
    const armnb_rotary *layer = work->params;
    const size_t width = layer->width;
    for (size_t row = begin; row < end; row++) {
        const size_t position = row % layer->positions, head = row / layer->positions % layer->heads;
        const size_t batch = row / layer->positions / layer->heads;
        const armnb_heads x = layer->input, tables = layer->tables;
        const size_t angles = batch * tables.batch + head * tables.head + position * tables.position;
        const float *from = (const float *)work->inputs[0] + batch * x.batch + head * x.head + position * x.position;
        const float *cosines = (const float *)work->inputs[1] + angles,
                    *sines = (const float *)work->inputs[2] + angles;
        float *to = (float *)work->output + row * layer->depth;
        if (layer->is_interleaved) {
            turn_pairs(to, from, cosines, sines, width / 2, true, layer->pairs_share_angles);
        } else if (layer->pairs_share_angles) {
            turn_pairs(to, from, cosines, sines, width / 2, false, true);
        } else {
            turn_pairs(to, from, cosines, sines, width / 2, false, false);
        }
        copy_bytes(to + width, from + width, (layer->depth - width) * sizeof(float));
    }
}

KERNEL_TABLE(rotary) = {
    KERNEL("rotary", "rotary", .run = rotary),
    END_OF_TABLE,
};
