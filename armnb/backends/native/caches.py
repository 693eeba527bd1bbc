"""This module finds the sizes of the caches that one core can use. The kernels' blocks are sized to fit them."""

from armnb.backends.native.cpu import cache_of_one_core

KB = 1024


def _within(level: str, least: int, usual: int, most: int) -> int:
    """Return the size of a cache, kept between `least` and `most`, or `usual` if the system reports none.

    Virtual machines can report odd sizes.
    """
    return min(max(cache_of_one_core(level) or usual, least), most)


L1_BYTES = _within("L1", 16 * KB, 32 * KB, 128 * KB)
L2_BYTES = _within("L2", 128 * KB, 512 * KB, 2048 * KB)
