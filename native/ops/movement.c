// These kernels move bytes. One strided copy serves Transpose, slices, Concat and Pad, and with a table, any function
// of a byte.
#include "transpose.h"
#include "vector.h"

enum { LEAST_FOR_A_VECTOR = 24 };  // fewer bytes than this are looked up faster one by one

static void look_up(uint8_t *to, const uint8_t *from, size_t size, const uint8_t *table) {
    size_t i = 0;
    for (; i + sizeof(vu8) <= size; i += sizeof(vu8)) {
        vu8 bytes;
        memcpy(&bytes, from + i, sizeof bytes);
        bytes = vu8_look_up(table, bytes);
        memcpy(to + i, &bytes, sizeof bytes);
    }
    if (size - i >= LEAST_FOR_A_VECTOR) {
        vu8 bytes = {0};
        copy_short(&bytes, from + i, size - i);
        bytes = vu8_look_up(table, bytes);
        copy_short(to + i, &bytes, size - i);
        return;
    }
    for (; i < size; i++) to[i] = table[from[i]];
}

// Copies `count` runs along the innermost axis.
static void copy_runs(uint8_t *to, const uint8_t *from, ptrdiff_t count, const armnb_copy *copy) {
    const ptrdiff_t to_stride = copy->to_strides[copy->rank - 1], from_stride = copy->from_strides[copy->rank - 1];
    const size_t run = copy->run;
    if (copy->table) {
        for (ptrdiff_t i = 0; i < count; i++) look_up(to + i * to_stride, from + i * from_stride, run, copy->table);
        return;
    }
#define COPY_EACH(copy_one, size) \
    for (ptrdiff_t i = 0; i < count; i++) copy_one(to + i * to_stride, from + i * from_stride, size)
    switch (run) {  // a memcpy of a constant size is one move
        case 1: COPY_EACH(memcpy, 1); break;
        case 2: COPY_EACH(memcpy, 2); break;
        case 4: COPY_EACH(memcpy, 4); break;
        case 8: COPY_EACH(memcpy, 8); break;
        default: COPY_EACH(copy_bytes, run); break;
    }
}

typedef struct {
    ptrdiff_t from, to;
} place;

// Returns the offsets of the element that is number `position` over the first `rank` axes.
INLINE place locate(const armnb_copy *copy, size_t position, size_t rank) {
    place at = {copy->from_offset, copy->to_offset};
    for (size_t axis = rank; position > 0 && axis-- > 0; position /= copy->shape[axis]) {
        const ptrdiff_t index = (ptrdiff_t)(position % copy->shape[axis]);
        at.from += index * copy->from_strides[axis];
        at.to += index * copy->to_strides[axis];
    }
    return at;
}

static void strided_copy(armnb_work *work, size_t begin, size_t end) {
    const armnb_copy *copy = work->params;
    const size_t inner = copy->shape[copy->rank - 1];
    while (begin < end) {
        const place at = locate(copy, begin, copy->rank);
        const size_t count = min_size(inner - begin % inner, end - begin);
        copy_runs((uint8_t *)work->output + at.to, (const uint8_t *)work->inputs[0] + at.from, (ptrdiff_t)count, copy);
        begin += count;
    }
}

// The source is contiguous along the second last axis, and the target along the last. In tiles, both stay in cache.
enum { TILE_SIDE = 64 };

static void transposing_copy(armnb_work *work, size_t begin, size_t end) {
    const armnb_copy *copy = work->params;
    const size_t outer = copy->rank - 2, rows = copy->shape[outer], columns = copy->shape[outer + 1];
    const size_t down = divide_up(rows, TILE_SIDE), across = divide_up(columns, TILE_SIDE);
    const ptrdiff_t to_stride = copy->to_strides[outer], from_stride = copy->from_strides[outer + 1];
    for (size_t item = begin; item < end; item++) {
        const size_t row = item / across % down * TILE_SIDE, column = item % across * TILE_SIDE;
        const ptrdiff_t height = (ptrdiff_t)min_size(TILE_SIDE, rows - row);
        const ptrdiff_t width = (ptrdiff_t)min_size(TILE_SIDE, columns - column);
        const place at = locate(copy, item / across / down, outer);
        char *to = (char *)work->output + at.to + (ptrdiff_t)row * to_stride + column * copy->run;
        const char *from = (const char *)work->inputs[0] + at.from + (ptrdiff_t)column * from_stride + row * copy->run;
        if (copy->run == 4) {
            transpose(to, to_stride, from, from_stride, height, width, 4);
        } else if (copy->run == 2) {
            transpose(to, to_stride, from, from_stride, height, width, 2);
        } else {
            transpose(to, to_stride, from, from_stride, height, width, 1);
        }
    }
}

// The indices come from a tensor, so Python could not check them. This kernel does.
static void gather(armnb_work *work, size_t begin, size_t end) {
    const armnb_gather *layer = work->params;
    for (size_t item = begin; item < end; item++) {
        size_t source = item / layer->count;
        const size_t first = (source / layer->sharing * layer->count + item % layer->count) * layer->depth;
        for (size_t axis = 0; axis < layer->depth; axis++) {
            const size_t at = first + axis;
            const int64_t size = (int64_t)layer->shape[axis];
            const int64_t index = load_index(work->inputs[1], at, layer->index_size);
            if (index < -size || index >= size) {
                work->status = ARMNB_BAD_DATA;
                return;
            }
            source = source * (size_t)size + (size_t)(index < 0 ? index + size : index);
        }
        copy_bytes((char *)work->output + item * layer->run, (const char *)work->inputs[0] + source * layer->run,
                   layer->run);
    }
}

// The start comes from a tensor, so this kernel checks it.
static void cache_update(armnb_work *work, size_t begin, size_t end) {
    const armnb_cache_update *layer = work->params;
    const size_t row = layer->row_bytes;
    for (size_t head = begin; head < end; head++) {
        const int32_t start = ((const int32_t *)work->inputs[2])[head / layer->heads];
        const size_t kept = (size_t)start, filled = kept + layer->added;
        if (start < 0 || kept > layer->past || filled > layer->length) {
            work->status = ARMNB_BAD_DATA;
            return;
        }
        char *to = (char *)work->output + head * layer->length * row;
        copy_bytes(to, (const char *)work->inputs[0] + head * layer->past * row, kept * row);
        copy_bytes(to + kept * row, (const char *)work->inputs[1] + head * layer->added * row, layer->added * row);
        memset(to + filled * row, 0, (layer->length - filled) * row);
    }
}

static void count(armnb_work *work, size_t begin, size_t end) {
    const armnb_count *layer = work->params;
    for (size_t i = begin; i < end; i++) {
        const int64_t value = layer->start + (int64_t)i * layer->step;
        switch (layer->element_size) {
            case sizeof(int64_t): ((int64_t *)work->output)[layer->first + i] = value; break;
            case sizeof(int32_t): ((int32_t *)work->output)[layer->first + i] = (int32_t)value; break;
            default: ((uint8_t *)work->output)[layer->first + i] = value != 0; break;
        }
    }
}

KERNEL_TABLE(movement) = {
    KERNEL("cache_update", "cache_update", .run = cache_update),
    KERNEL("count", "count", .run = count),
    KERNEL("copy", "copy", .run = strided_copy),
    KERNEL("transpose", "transpose", .run = transposing_copy, .rows = TILE_SIDE, .columns = TILE_SIDE),
    KERNEL("gather", "gather", .run = gather),
    END_OF_TABLE,
};
