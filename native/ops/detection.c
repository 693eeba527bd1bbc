// DetectionPostProcess. Candidates come off a heap, best first, so only the few that are looked at are sorted or
// decoded.
#include "ranking.h"
#include "vector.h"

typedef struct {
    float top, left, bottom, right;
} box;

typedef struct {
    box place;
    size_t anchor, label;
} detection;

// Returns the most boxes that are kept at any time.
static size_t most_kept(const armnb_detection *layer) {
    return layer->is_by_class ? layer->classes * min_size(layer->detections_per_class, layer->anchors)
                              : min_size(layer->max_detections, layer->anchors);
}

static size_t scratch_size(const void *params) {
    const armnb_detection *layer = params;
    const size_t keys = max_size(max_size(layer->anchors, layer->classes), most_kept(layer));
    return most_kept(layer) * sizeof(detection) + keys * sizeof(key);
}

static const float *scores_of(const armnb_work *work, size_t anchor) {
    const armnb_detection *layer = work->params;
    return (const float *)work->inputs[1] + (anchor + 1) * layer->score_width - layer->classes;
}

INLINE float best_score(const float *scores, size_t count) {
    vf32 best = vf32_splat(scores[0]);
    if (count < LANES) {
        for (size_t i = 1; i < count; i++) best = vf32_max(best, vf32_splat(scores[i]));
        return best[0];
    }
    for (size_t v = 0; v * LANES < count; v++) best = vf32_max(best, vf32_load(scores + first_channel(v, count)));
    vf32 total = best;
    UNROLL for (int lane = 1; lane < LANES; lane++) total = vf32_max(total, vf32_splat(best[lane]));
    return total[0];
}

static box decode_box(const armnb_work *work, size_t number) {
    const armnb_detection *layer = work->params;
    const float *encoding = (const float *)work->inputs[0] + number * layer->encoding_width;
    const float *anchor = (const float *)work->inputs[2] + number * 4;
    float centre[2], half[2];
    for (int axis = 0; axis < 2; axis++) {
        centre[axis] = anchor[axis] + encoding[axis] / layer->scales[axis] * anchor[2 + axis];
        half[axis] = expf(encoding[2 + axis] / layer->scales[2 + axis]) * anchor[2 + axis] / 2;
    }
    return (box){centre[0] - half[0], centre[1] - half[1], centre[0] + half[0], centre[1] + half[1]};
}

INLINE float area_of(box a) { return (a.bottom - a.top) * (a.right - a.left); }

INLINE float shared_length(float low, float high, float other_low, float other_high) {
    const float length = (high < other_high ? high : other_high) - (low > other_low ? low : other_low);
    return length > 0 ? length : 0;
}

INLINE float overlap(box a, box b) {
    const float shared =
        shared_length(a.top, a.bottom, b.top, b.bottom) * shared_length(a.left, a.right, b.left, b.right);
    return shared / (area_of(a) + area_of(b) - shared);
}

// Keeps up to `most` boxes, best first, of which none overlaps a better one too much, and returns their number.
static size_t suppress(detection *kept, size_t most, key *heap, size_t label, const armnb_work *work) {
    const armnb_detection *layer = work->params;
    size_t candidates = 0, count = 0;
    for (size_t anchor = 0; anchor < layer->anchors; anchor++) {
        const float *scores = scores_of(work, anchor);
        const float score = layer->is_by_class ? scores[label] : best_score(scores, layer->classes);
        if (score >= layer->score_threshold) heap[candidates++] = key_of(~order_of(score), anchor);
    }
    make_heap(heap, candidates, false);
    for (; candidates && count < most; candidates--) {
        const size_t anchor = index_in(pop(heap, candidates, false));
        const box place = decode_box(work, anchor);
        size_t better = 0;
        while (better < count && !(overlap(place, kept[better].place) > layer->iou_threshold)) better++;
        if (better == count) kept[count++] = (detection){place, anchor, label};
    }
    return count;
}

static void report(const armnb_work *work, size_t at, detection found) {
    ((box *)work->output)[at] = found.place;
    ((float *)work->more_outputs[0])[at] = (float)found.label;
    ((float *)work->more_outputs[1])[at] = scores_of(work, found.anchor)[found.label];
}

static size_t detect_by_class(const armnb_work *work, detection *kept, key *heap) {
    const armnb_detection *layer = work->params;
    size_t total = 0;
    for (size_t label = 0; label < layer->classes; label++) {
        // One class cannot contribute more boxes than the layer returns in all.
        total +=
            suppress(kept + total, min_size(layer->detections_per_class, layer->max_detections), heap, label, work);
    }
    for (size_t i = 0; i < total; i++) heap[i] = key_of(~order_of(scores_of(work, kept[i].anchor)[kept[i].label]), i);
    make_heap(heap, total, false);
    const size_t count = min_size(total, layer->max_detections);
    for (size_t i = 0; i < count; i++) report(work, i, kept[index_in(pop(heap, total - i, false))]);
    return count;
}

static size_t detect_among_all(const armnb_work *work, detection *kept, key *heap) {
    const armnb_detection *layer = work->params;
    const size_t count = suppress(kept, layer->max_detections, heap, 0, work), each = layer->classes_per_detection;
    for (size_t i = 0; i < count; i++) {
        const float *scores = scores_of(work, kept[i].anchor);
        for (size_t label = 0; label < layer->classes; label++) heap[label] = key_of(~order_of(scores[label]), label);
        make_heap(heap, layer->classes, false);
        for (size_t rank = 0; rank < min_size(each, layer->classes); rank++) {
            kept[i].label = index_in(pop(heap, layer->classes - rank, false));
            report(work, i * each + rank, kept[i]);
        }
    }
    return count;
}

static void detect(armnb_work *work, size_t begin, size_t end) {
    const armnb_detection *layer = work->params;
    const size_t places = layer->max_detections * layer->classes_per_detection;
    detection *kept = work->scratch;
    key *heap = (key *)(kept + most_kept(layer));
    memset(work->output, 0, places * sizeof(box));
    for (int i = 0; i < 2; i++) memset(work->more_outputs[i], 0, places * sizeof(float));
    *(float *)work->more_outputs[2] =
        (float)(layer->is_by_class ? detect_by_class : detect_among_all)(work, kept, heap);
    (void)begin, (void)end;
}

KERNEL_TABLE(detection) = {
    KERNEL("detection", "detection", .run = detect, .scratch_size = scratch_size),
    END_OF_TABLE,
};
