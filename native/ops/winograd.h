// How both Winograd kernels walk through the tiles of an image.
#pragma once
#include "gemm.h"

// A tile's first output pixel.
typedef struct {
    size_t image, y, x;
} corner;

INLINE corner corner_of(const armnb_convolution *image, size_t number, const size_t tile) {
    const size_t across = divide_up(image->x.count, tile), down = divide_up(image->y.count, tile);
    return (corner){number / across / down, number / across % down * tile, number % across * tile};
}

INLINE corner next_corner(const armnb_convolution *image, corner at, const size_t tile) {
    if (at.x + tile < image->x.count) return (corner){at.image, at.y, at.x + tile};
    return at.y + tile < image->y.count ? (corner){at.image, at.y + tile, 0} : (corner){at.image + 1, 0, 0};
}

// The tiles and the output channels that one thread computes.
typedef struct {
    range tiles, channels;
} tile_share;

INLINE tile_share tiles_of(const armnb_winograd *layer, size_t begin, size_t end, const size_t tile) {
    const armnb_convolution *image = &layer->image;
    const size_t tiles = image->batch * divide_up(image->y.count, tile) * divide_up(image->x.count, tile);
    const size_t rows = layer->product.gemm->rows, columns = layer->product.gemm->columns;
    if (image->split_columns)
        return (tile_share){{0, tiles}, {begin * columns, min_size(end * columns, image->out_channels)}};
    return (tile_share){{begin * rows, min_size(end * rows, tiles)}, {0, image->out_channels}};
}
