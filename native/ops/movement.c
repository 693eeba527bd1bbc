// Moving bytes. One strided copy serves Transpose, slices, Concat and Pad, and with a table, any function of a byte.
#include "vector.h"

static void look_up(uint8_t *to, const uint8_t *from, size_t size, const uint8_t *table) {
    size_t i = 0;
    for (; i + sizeof(vu8) <= size; i += sizeof(vu8)) {
        vu8 bytes;
        memcpy(&bytes, from + i, sizeof bytes);
        bytes = vu8_look_up(table, bytes);
        memcpy(to + i, &bytes, sizeof bytes);
    }
    for (; i < size; i++) to[i] = table[from[i]];
}

// Copies `count` runs along the innermost axis.
static void copy_runs(uint8_t *to, const uint8_t *from, ptrdiff_t count, const armnb_copy *copy) {
    const ptrdiff_t to_stride = copy->to_strides[copy->rank - 1], from_stride = copy->from_strides[copy->rank - 1];
    const size_t run = copy->run;
    if (copy->table) {
        for (ptrdiff_t i = 0; i < count; i++) look_up(to + i * to_stride, from + i * from_stride, run, copy->table);
    } else if (run == 1) {
        for (ptrdiff_t i = 0; i < count; i++) to[i * to_stride] = from[i * from_stride];
    } else if (run == 4) {
        for (ptrdiff_t i = 0; i < count; i++) memcpy(to + i * to_stride, from + i * from_stride, 4);
    } else {
        for (ptrdiff_t i = 0; i < count; i++) copy_bytes(to + i * to_stride, from + i * from_stride, run);
    }
}

static void strided_copy(armnb_work *work, size_t begin, size_t end) {
    const armnb_copy *copy = work->params;
    const size_t inner = copy->shape[copy->rank - 1];
    while (begin < end) {
        ptrdiff_t from = copy->from_offset, to = copy->to_offset;
        size_t rest = begin;
        for (size_t axis = copy->rank; axis-- > 0; rest /= copy->shape[axis]) {
            const ptrdiff_t index = (ptrdiff_t)(rest % copy->shape[axis]);
            from += index * copy->from_strides[axis];
            to += index * copy->to_strides[axis];
        }
        const size_t count = min_size(inner - begin % inner, end - begin);
        copy_runs((uint8_t *)work->output + to, (const uint8_t *)work->inputs[0] + from, (ptrdiff_t)count, copy);
        begin += count;
    }
}

// Indices are data, so this is the one kernel that checks what it is given.
static void gather(armnb_work *work, size_t begin, size_t end) {
    const armnb_gather *layer = work->params;
    for (size_t item = begin; item < end; item++) {
        size_t source = item / layer->count;
        for (size_t axis = 0; axis < layer->depth; axis++) {
            const size_t at = item % layer->count * layer->depth + axis;
            const int64_t size = (int64_t)layer->shape[axis];
            const int64_t index = layer->index_size == sizeof(int32_t) ? ((const int32_t *)work->inputs[1])[at]
                                                                       : ((const int64_t *)work->inputs[1])[at];
            if (index < -size || index >= size) {
                work->status = ARMNB_BAD_INDEX;
                return;
            }
            source = source * (size_t)size + (size_t)(index < 0 ? index + size : index);
        }
        copy_bytes((char *)work->output + item * layer->run, (const char *)work->inputs[0] + source * layer->run,
                   layer->run);
    }
}

KERNEL_TABLE(movement) = {
    KERNEL("copy", "copy", .run = strided_copy),
    KERNEL("gather", "gather", .run = gather),
    END_OF_TABLE,
};
