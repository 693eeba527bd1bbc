// The second half of a transposed convolution with few output channels, also known as col2im.
//
// One matrix product has given each input pixel the whole window that it adds to the output. Here each output row adds
// up the rows of those windows that cover it.
#include "vector.h"

static size_t padded_width(const armnb_sweep *x) {
    return max_size((x->count - 1) * x->stride + span_of(x), x->before + x->size);
}

static size_t scratch_size(const void *params) {
    const armnb_overlap *layer = params;
    return padded_width(&layer->x) * layer->channels * sizeof(float);
}

INLINE void add_windows(float *restrict row, const float *restrict windows, const armnb_overlap *layer,
                        const size_t channels) {
    const armnb_sweep x = layer->x;
    const size_t window = layer->y.kernel * x.kernel * channels;
    for (size_t tap = 0; tap < x.kernel; tap++) {
        float *to = row + tap * x.dilation * channels;
        const float *from = windows + tap * channels;
        for (size_t pixel = 0; pixel < x.count; pixel++, to += x.stride * channels, from += window) {
            for (size_t c = 0; c < channels; c++) to[c] += from[c];
        }
    }
}

INLINE void add_rows(armnb_work *work, size_t begin, size_t end, const size_t channels) {
    const armnb_overlap *layer = work->params;
    const armnb_sweep *y = &layer->y, *x = &layer->x;
    const size_t window_row = x->kernel * channels, length = padded_width(x) * channels;
    float *row = work->scratch;
    for (size_t item = begin; item < end; item++) {
        for (size_t c = 0; c < channels; c++) row[c] = work->inputs[1] ? ((const float *)work->inputs[1])[c] : 0;
        for (size_t done = channels; done < length; done *= 2)
            memcpy(row + done, row, min_size(done, length - done) * sizeof(float));
        for (size_t tap = 0; tap < y->kernel; tap++) {
            const size_t top = item % y->size + y->before - tap * y->dilation;  // a negative one wraps around
            if (top % y->stride || top / y->stride >= y->count) continue;
            const size_t first_pixel = (item / y->size * y->count + top / y->stride) * x->count;
            add_windows(row, (const float *)work->inputs[0] + (first_pixel * y->kernel + tap) * window_row, layer,
                        channels);
        }
        memcpy((float *)work->output + item * x->size * channels, row + x->before * channels,
               x->size * channels * sizeof(float));
    }
}

// The switch turns the usual numbers of channels into constants.
static void overlap(armnb_work *work, size_t begin, size_t end) {
    const size_t channels = ((const armnb_overlap *)work->params)->channels;
    switch (channels) {
        case 1: add_rows(work, begin, end, 1); break;
        case 2: add_rows(work, begin, end, 2); break;
        case 3: add_rows(work, begin, end, 3); break;
        case 4: add_rows(work, begin, end, 4); break;
        default: add_rows(work, begin, end, channels); break;
    }
}

KERNEL_TABLE(overlap) = {
    KERNEL("overlap", "overlap_add", .run = overlap, .scratch_size = scratch_size),
    END_OF_TABLE,
};
