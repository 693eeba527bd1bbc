// Attention: softmax(scale * queries . keys + mask) times the values, for each head.
//
// Keys and values are read where they lie, so a long cache is never packed. Only the scores of one tile of queries
// exist at a time.
//
// With many queries, each lane of a vector is one query. Both products then broadcast a key's or a value's elements,
// and the softmax runs down the keys without any sum across lanes. With a single query, as in decoding, the lanes are
// its channels instead.
#include "functions.h"
#include "gemm.h"
#include "transpose.h"

enum { VECTORS = LANES == 4 ? 4 : 2, TILE_QUERIES = VECTORS * LANES };
enum { KEYS_AT_ONCE = 6, CHANNELS_AT_ONCE = 4, MASKED_AT_ONCE = 64 };
// A softmax has a few large weights and many tiny ones. Added one by one to a large total, the tiny ones would be
// rounded away. So a long row of keys is added up in blocks of this many.
enum { SUMMED_AT_ONCE = 128 };
enum { FEW_QUERIES = TILE_QUERIES / 4 };  // fewer go one by one

// One head's tensors, from its first query on.
typedef struct {
    const float *queries, *keys, *values, *mask;
    float *output;
    int64_t position;  // of that query among the keys
} head;

static size_t scratch_size(const void *params) {
    const armnb_attention *layer = params;
    const size_t rows = layer->keys + MASKED_AT_ONCE + max_size(layer->depth, 2 * layer->value_depth);
    return rows * TILE_QUERIES * sizeof(float);
}

static size_t clamped(int64_t position, size_t count) { return position < 0 ? 0 : min_size((size_t)position, count); }

// Returns the keys that any of `count` queries may see.
static range visible_keys(const armnb_attention *layer, int64_t position, size_t count) {
    const size_t end = layer->is_causal ? clamped(position + (int64_t)count, layer->keys) : layer->keys;
    return (range){layer->window ? clamped(position + 1 - (int64_t)layer->window, end) : 0, end};
}

INLINE vf32 capped(vf32 scores, float softcap) { return vf32_tanh(scores / softcap) * softcap; }

// ---- One query ----

// Computes the products of a query with `count` keys, whose chains of multiply-adds overlap.
INLINE void dot_products(float *scores, const float *query, const float *keys, const armnb_attention *layer,
                         const size_t count) {
    vf32 sums[LANES];
    UNROLL for (size_t t = 0; t < count; t++) sums[t] = vf32_splat(0);
    for (size_t d = 0; d < layer->depth; d += LANES) {
        const vf32 x = load_elements(query + d, layer->depth - d, ARMNB_FLOAT32, 0);
        UNROLL for (size_t t = 0; t < count; t++) {
            const vf32 key = load_elements(keys + t * layer->key.position + d, layer->depth - d, ARMNB_FLOAT32, 0);
            sums[t] = vf32_fma(x, key, sums[t]);
        }
    }
    UNROLL for (size_t t = 0; t < count; t++) scores[t] = vf32_total(sums[t]) * layer->scale;
}

// Turns a row of scores into weights that are not yet divided by their sum, and returns that sum.
static float exponentials(float *scores, size_t count) {
    vf32_store(scores + count, vf32_splat(-INFINITY));
    vf32 largest = vf32_splat(-INFINITY), sums = vf32_splat(0);
    for (size_t t = 0; t < count; t += LANES) largest = vf32_at_least(largest, vf32_load(scores + t));
    float top = largest[0];
    UNROLL for (int lane = 1; lane < LANES; lane++) top = largest[lane] > top ? largest[lane] : top;
    for (size_t t = 0; t < count; t += LANES) {
        const vf32 weights = vf32_exp_fast(vf32_load(scores + t) - top);
        vf32_store(scores + t, weights);
        sums += weights;
    }
    return count ? vf32_total(sums) : NAN;
}

INLINE void weigh_values(float *output, const float *values, const float *weights, size_t count, float factor,
                         size_t channels, size_t stride, const size_t vectors) {
    vf32 sums[8];
    UNROLL for (size_t v = 0; v < vectors; v++) sums[v] = vf32_splat(0);
    for (size_t t = 0; t < count; t++, values += stride) {
        UNROLL for (size_t v = 0; v < vectors; v++) {
            const vf32 value = load_elements(values + v * LANES, vectors > 1 ? LANES : channels, ARMNB_FLOAT32, 0);
            sums[v] = vf32_fma(vf32_splat(weights[t]), value, sums[v]);
        }
    }
    UNROLL for (size_t v = 0; v < vectors; v++)
        store_floats(output + v * LANES, sums[v] * factor, channels - v * LANES);
}

static void attend_with_one(const armnb_attention *layer, head at, float *scores) {
    const range seen = visible_keys(layer, at.position, 1);
    const size_t count = seen.end - seen.begin, stride = layer->value.position;
    const float *keys = at.keys + seen.begin * layer->key.position, *values = at.values + seen.begin * stride;
    size_t t = 0;
    for (; t + 4 <= count; t += 4) dot_products(scores + t, at.queries, keys + t * layer->key.position, layer, 4);
    for (; t < count; t++) dot_products(scores + t, at.queries, keys + t * layer->key.position, layer, 1);
    for (t = 0; t < count && layer->softcap; t += LANES)
        vf32_store(scores + t, capped(vf32_load(scores + t), layer->softcap));
    for (t = 0; t < count && at.mask; t++) scores[t] += at.mask[(seen.begin + t) * layer->mask.channel];

    const float total = exponentials(scores, count);
    if (layer->nan_to_zero && isnan(total)) {
        memset(at.output, 0, layer->value_depth * sizeof(float));
        return;
    }
    for (size_t d = 0, left = layer->value_depth; d < layer->value_depth; left = layer->value_depth - d) {
        if (left >= 8 * LANES) {
            weigh_values(at.output + d, values + d, scores, count, 1 / total, left, stride, 8);
            d += 8 * LANES;
        } else if (left >= 4 * LANES) {
            weigh_values(at.output + d, values + d, scores, count, 1 / total, left, stride, 4);
            d += 4 * LANES;
        } else {
            weigh_values(at.output + d, values + d, scores, count, 1 / total, left, stride, 1);
            d += LANES;
        }
    }
}

// ---- A tile of queries ----

// to[row][query] = the sum over k of from[row * row_stride + k * term_stride] * tile[k][query].
INLINE void multiply_tile(float *to, const float *from, size_t row_stride, size_t term_stride, const float *tile,
                          size_t terms, const size_t rows) {
    vf32 sums[KEYS_AT_ONCE * VECTORS];
    UNROLL for (size_t i = 0; i < rows * VECTORS; i++) sums[i] = vf32_splat(0);
    for (size_t k = 0; k < terms; k++, from += term_stride, tile += TILE_QUERIES) {
        UNROLL for (size_t i = 0; i < rows * VECTORS; i++) {
            add_product(&sums[i], vf32_splat(from[i / VECTORS * row_stride]), vf32_load(tile + i % VECTORS * LANES));
        }
    }
    UNROLL for (size_t i = 0; i < rows * VECTORS; i++) vf32_store(to + i * LANES, sums[i]);
}

// Does multiply_tile for any number of rows. The last group of rows moves back to overlap the one before.
INLINE void multiply_rows(float *to, const float *from, size_t row_stride, size_t term_stride, const float *tile,
                          size_t terms, size_t count, const size_t at_once) {
    for (size_t next = 0; next < count && count >= at_once; next += at_once) {
        const size_t row = min_size(next, count - at_once);
        multiply_tile(to + row * TILE_QUERIES, from + row * row_stride, row_stride, term_stride, tile, terms, at_once);
    }
    for (size_t row = 0; row < count && count < at_once; row++) {
        multiply_tile(to + row * TILE_QUERIES, from + row * row_stride, row_stride, term_stride, tile, terms, 1);
    }
}

// tile[k][query] = rows[query][k]. The lanes beyond `count` queries get zeros.
static void into_lanes(float *tile, const float *rows, size_t stride, size_t count, size_t terms) {
    if (count < TILE_QUERIES) memset(tile, 0, terms * TILE_QUERIES * sizeof(float));
    transpose((char *)tile, TILE_QUERIES * sizeof(float), (const char *)rows, (ptrdiff_t)(stride * sizeof(float)),
              (ptrdiff_t)terms, (ptrdiff_t)count, sizeof(float));
}

// A mask's rows are queries, so a piece of it is first transposed into `turned`.
static void add_mask(float *scores, const armnb_attention *layer, const float *mask, size_t count, size_t keys,
                     float *turned) {
    const bool is_same_for_all_queries = layer->mask.position == 0, is_same_for_all_keys = layer->mask.channel == 0;
    for (size_t first = 0; first < keys; first += MASKED_AT_ONCE) {
        const size_t length = min_size(MASKED_AT_ONCE, keys - first);
        const float *part = mask + first * layer->mask.channel;
        if (!is_same_for_all_queries)
            into_lanes(turned, part, layer->mask.position, count, is_same_for_all_keys ? 1 : length);
        for (size_t t = 0; t < length; t++) {
            const size_t at = t * layer->mask.channel;
            UNROLL for (size_t lane = 0; lane < TILE_QUERIES; lane += LANES) {
                float *score = scores + (first + t) * TILE_QUERIES + lane;
                const vf32 added =
                    is_same_for_all_queries ? vf32_splat(part[at]) : vf32_load(turned + at * TILE_QUERIES + lane);
                vf32_store(score, vf32_load(score) + added);
            }
        }
    }
}

// Only the keys near either end of the visible ones are hidden from some of a tile's queries.
static void hide_keys(float *scores, const armnb_attention *layer, int64_t position, range seen) {
    for (size_t key = seen.begin; key < seen.end; key++, scores += TILE_QUERIES) {
        const int64_t first_query = layer->is_causal ? (int64_t)key - position : 0;
        const int64_t end_query = layer->window ? (int64_t)(key + layer->window) - position : TILE_QUERIES;
        for (size_t query = 0; query < clamped(first_query, TILE_QUERIES); query++) scores[query] = -INFINITY;
        for (size_t query = clamped(end_query, TILE_QUERIES); query < TILE_QUERIES; query++) scores[query] = -INFINITY;
    }
}

static void exponentials_of_tile(float *scores, size_t keys, vf32 totals[VECTORS]) {
    vf32 largest[VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) largest[v] = vf32_splat(-INFINITY), totals[v] = vf32_splat(keys ? 0 : NAN);
    for (const float *row = scores; row < scores + keys * TILE_QUERIES; row += TILE_QUERIES) {
        UNROLL for (int v = 0; v < VECTORS; v++) largest[v] = vf32_at_least(largest[v], vf32_load(row + v * LANES));
    }
    for (size_t first = 0; first < keys; first += SUMMED_AT_ONCE) {
        const float *end = scores + min_size(first + SUMMED_AT_ONCE, keys) * TILE_QUERIES;
        vf32 sums[VECTORS] = {{0}};
        for (float *row = scores + first * TILE_QUERIES; row < end; row += TILE_QUERIES) {
            UNROLL for (int v = 0; v < VECTORS; v++) {
                const vf32 weights = vf32_exp_fast(vf32_load(row + v * LANES) - largest[v]);
                vf32_store(row + v * LANES, weights);
                sums[v] += weights;
            }
        }
        UNROLL for (int v = 0; v < VECTORS; v++) totals[v] += sums[v];
    }
}

// tile[channel][query] = the sum over the keys of values[key][channel] * weights[key][query]. The sums of each later
// block of keys are first put behind the tile.
static void weigh_values_of_tile(float *tile, const armnb_attention *layer, const float *values, const float *weights,
                                 size_t keys) {
    const size_t stride = layer->value.position, size = layer->value_depth * TILE_QUERIES;
    for (size_t first = 0; first == 0 || first < keys; first += SUMMED_AT_ONCE) {
        multiply_rows(first ? tile + size : tile, values + first * stride, 1, stride, weights + first * TILE_QUERIES,
                      min_size(SUMMED_AT_ONCE, keys - first), layer->value_depth, CHANNELS_AT_ONCE);
        for (size_t i = 0; first > 0 && i < size; i += LANES)
            vf32_store(tile + i, vf32_load(tile + i) + vf32_load(tile + size + i));
    }
}

static void attend_with_tile(const armnb_attention *layer, head at, size_t count, float *scratch) {
    const range seen = visible_keys(layer, at.position, count);
    const size_t keys = seen.end - seen.begin, depth = layer->depth, value_depth = layer->value_depth;
    float *scores = scratch, *turned_mask = scores + keys * TILE_QUERIES,
          *tile = turned_mask + MASKED_AT_ONCE * TILE_QUERIES;

    into_lanes(tile, at.queries, layer->query.position, count, depth);
    for (size_t i = 0; i < depth * TILE_QUERIES; i += LANES) vf32_store(tile + i, vf32_load(tile + i) * layer->scale);
    const float *first_key = at.keys + seen.begin * layer->key.position;
    multiply_rows(scores, first_key, layer->key.position, 1, tile, depth, keys, KEYS_AT_ONCE);
    for (size_t i = 0; i < keys * TILE_QUERIES && layer->softcap; i += LANES) {
        vf32_store(scores + i, capped(vf32_load(scores + i), layer->softcap));
    }
    if (at.mask) add_mask(scores, layer, at.mask + seen.begin * layer->mask.channel, count, keys, turned_mask);
    if (layer->is_causal || layer->window) hide_keys(scores, layer, at.position, seen);

    vf32 totals[VECTORS], factors[VECTORS];
    exponentials_of_tile(scores, keys, totals);
    const float *values = at.values + seen.begin * layer->value.position;
    weigh_values_of_tile(tile, layer, values, scores, keys);
    UNROLL for (int v = 0; v < VECTORS; v++) factors[v] = 1 / totals[v];
    for (float *row = tile; row < tile + value_depth * TILE_QUERIES; row += TILE_QUERIES) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const vf32 result = vf32_load(row + v * LANES) * factors[v];
            vf32_store(row + v * LANES, layer->nan_to_zero ? (vf32)((vi32)result & ~vf32_is_nan(totals[v])) : result);
        }
    }
    transpose((char *)at.output, (ptrdiff_t)(layer->output.position * sizeof(float)), (const char *)tile,
              TILE_QUERIES * sizeof(float), (ptrdiff_t)count, (ptrdiff_t)value_depth, sizeof(float));
}

// ---- All heads ----

INLINE size_t offset_in(armnb_heads strides, size_t batch, size_t number, size_t position) {
    return batch * strides.batch + number * strides.head + position * strides.position;
}

static head find_head(const armnb_work *work, size_t batch, size_t number, size_t query) {
    const armnb_attention *layer = work->params;
    const float *mask = work->inputs[3];
    const int32_t *starts = work->inputs[4];
    return (head){
        .queries = (const float *)work->inputs[0] + offset_in(layer->query, batch, number, query),
        .keys = (const float *)work->inputs[1] + offset_in(layer->key, batch, number / layer->group, 0),
        .values = (const float *)work->inputs[2] + offset_in(layer->value, batch, number / layer->group, 0),
        .mask = mask ? mask + offset_in(layer->mask, batch, number, query) : NULL,
        .output = (float *)work->output + offset_in(layer->output, batch, number, query),
        .position = (starts ? starts[batch] : (int64_t)layer->keys - (int64_t)layer->queries) + (int64_t)query,
    };
}

static void attention(armnb_work *work, size_t begin, size_t end) {
    const armnb_attention *layer = work->params;
    const size_t tiles = divide_up(layer->queries, TILE_QUERIES);
    for (size_t item = begin; item < end; item++) {
        const size_t batch = item / tiles / layer->heads, number = item / tiles % layer->heads;
        const size_t first = item % tiles * TILE_QUERIES, count = min_size(TILE_QUERIES, layer->queries - first);
        if (count >= FEW_QUERIES) {
            attend_with_tile(layer, find_head(work, batch, number, first), count, work->scratch);
            continue;
        }
        for (size_t query = first; query < first + count; query++) {
            attend_with_one(layer, find_head(work, batch, number, query), work->scratch);
        }
    }
}

KERNEL_TABLE(attention) = {
    KERNEL("attention", "attention", .run = attention, .scratch_size = scratch_size, .columns = TILE_QUERIES),
    END_OF_TABLE,
};
