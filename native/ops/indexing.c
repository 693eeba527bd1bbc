// Layers that read, write or find single elements. The indices come from tensors, so these kernels check them.
#include "vector.h"

// Returns false if the index is out of range. A negative one counts from the end.
INLINE bool resolve(size_t *place, const void *indices, size_t at, size_t index_size, size_t axis_size) {
    const int64_t index = load_index(indices, at, index_size);
    *place = (size_t)index + (index < 0 ? axis_size : 0);
    return *place < axis_size;
}

INLINE void put(char *to, const char *from, size_t size, bool adds) {
    if (!adds) copy_bytes(to, from, size);
    for (size_t i = 0; adds && i < size / sizeof(float); i++) ((float *)to)[i] += ((const float *)from)[i];
}

// Goes through the indices, and moves each one's element: out of the operand, or for a scatter into the output.
INLINE void visit_elements(armnb_work *work, size_t begin, size_t end, const bool scatters, const size_t size) {
    const armnb_elements *layer = work->params;
    const size_t last = layer->rank - 1, length = layer->index_shape[last];
    const size_t along_row = layer->axis == last ? 0 : 1, along_axis = layer->strides[layer->axis];
    // Copies, which no store can change, stay in registers.
    const size_t index_size = layer->index_size, axis_size = layer->axis_size;
    const char *indices = work->inputs[1], *from = work->inputs[scatters ? 2 : 0];
    char *to = work->output;
    while (begin < end) {
        size_t offset = 0;
        for (size_t axis = layer->rank, rest = begin; axis-- > 0; rest /= layer->index_shape[axis]) {
            if (axis != layer->axis) offset += rest % layer->index_shape[axis] * layer->strides[axis];
        }
        for (const size_t row_end = min_size(end, begin - begin % length + length); begin < row_end; begin++) {
            size_t place;
            if (!resolve(&place, indices, begin, index_size, axis_size)) {
                work->status = ARMNB_BAD_DATA;
                return;
            }
            const size_t element = (offset + place * along_axis) * size;
            if (scatters) {
                put(to + element, from + begin * size, size, layer->adds);
            } else {
                copy_short(to + begin * size, from + element, size);
            }
            offset += along_row;
        }
    }
}

static void gather_elements(armnb_work *work, size_t begin, size_t end) {
    const size_t size = ((const armnb_elements *)work->params)->element_size;
    if (size == sizeof(float)) {  // both branches make the same call, but this one has the size as a constant
        visit_elements(work, begin, end, false, sizeof(float));
    } else {
        visit_elements(work, begin, end, false, size);
    }
}

// A scatter is one item, since a later update of one place must win.
static void scatter_elements(armnb_work *work, size_t begin, size_t end) {
    const armnb_elements *layer = work->params;
    if (begin < end) visit_elements(work, 0, layer->count, true, layer->element_size);
}

static void scatter_nd(armnb_work *work, size_t begin, size_t end) {
    const armnb_scatter *layer = work->params;
    for (size_t update = 0; update < layer->count && begin < end; update++) {
        size_t target = 0, place;
        for (size_t axis = 0; axis < layer->depth; axis++) {
            if (!resolve(&place, work->inputs[1], update * layer->depth + axis, layer->index_size,
                         layer->shape[axis])) {
                work->status = ARMNB_BAD_DATA;
                return;
            }
            target = target * layer->shape[axis] + place;
        }
        put((char *)work->output + target * layer->run, (const char *)work->inputs[2] + update * layer->run, layer->run,
            layer->adds);
    }
}

// Every CPU that armnb runs on stores the lowest byte first. A float's sign does not count, since -0 is 0.
static void non_zero(armnb_work *work, size_t begin, size_t end) {
    const armnb_non_zero *layer = work->params;
    const uint64_t sign = layer->is_float ? (uint64_t)1 << (8 * layer->element_size - 1) : 0;
    int64_t *coordinates = work->output;
    size_t found = 0;
    for (size_t i = 0; i < layer->count && begin < end; i++) {
        uint64_t bits[8] = {0};  // room for the most that copy_short can write
        copy_short(bits, (const char *)work->inputs[0] + i * layer->element_size, layer->element_size);
        if (!(bits[0] & ~sign)) continue;
        for (size_t axis = layer->rank, rest = i; coordinates && axis-- > 0; rest /= layer->shape[axis]) {
            coordinates[found * layer->rank + axis] = (int64_t)(rest % layer->shape[axis]);
        }
        found++;
    }
    *(size_t *)work->more_outputs[0] = found;
}

KERNEL_TABLE(indexing) = {
    KERNEL("gather_elements", "gather_elements", .run = gather_elements),
    KERNEL("scatter_elements", "scatter_elements", .run = scatter_elements),
    KERNEL("scatter_nd", "scatter_nd", .run = scatter_nd),
    KERNEL("non_zero", "non_zero", .run = non_zero),
    END_OF_TABLE,
};
