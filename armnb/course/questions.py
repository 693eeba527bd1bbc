"""This module checks the exercises whose answer is one number, shape, name or letter."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from armnb.course.verdicts import NO_ANSWER, check, is_same

LETTERS = "answer with one of the letters, in quotes."


@dataclass(frozen=True)
class Question:
    """A Question holds the right answer, a hint for each common wrong answer, and a hint for all other answers."""

    right: Any
    hints: dict[Any, str]
    otherwise: str = LETTERS


QUESTIONS = {
    "most operations": Question(
        "conv2",
        {
            "dense": "dense has the most weights, but it uses each only once. A convolution uses each at every pixel.",
            "conv1": "conv1 reads only one channel. How many channels does the next convolution read?",
            "softmax": "the softmax sees only ten values.",
        },
        "give a layer's name from the drawing, in quotes. Which layer uses many weights many times?",
    ),
    "missing workloads": Question(
        "b",
        {
            "a": "without its ReLu layers the network would give other answers. Look at the workloads' names.",
            "c": "a profile records every workload, however short. Look at the workloads' names.",
        },
    ),
    "strided shape": Question(
        (1, 15, 15, 2),
        {
            (1, 16, 16, 2): "that would need padding. Without it, the last window starts at pixel 28.",
            (1, 14, 14, 2): "you have counted the steps between the windows. The first window counts too.",
            (1, 15, 15, 1): "there is one output channel for each filter, and there are two filters.",
            (1, 2, 15, 15): "the channels come last in NHWC.",
            (1, 30, 30, 2): "that is the shape for a stride of 1.",
        },
        "give four sizes: (batch, height, width, channels). The windows start at the pixels 0, 2, 4 and so on.",
    ),
    "convolution operations": Question(
        32400,
        {
            16200: "that is half. Did you count both filters, and an addition for each multiplication?",
            36864: "that is for 32 by 32 results. Without padding there are fewer.",
            34200: "that includes the Abs, or the bias. Count only the convolution's multiplications and additions.",
        },
        "multiply the number of results by the number of weights in one filter, and then by two.",
    ),
    "early error": Question(
        "c",
        {
            "a": "no data existed yet when the error came, so nothing could have run.",
            "b": "other values of the same shape would give the same error. Read the message again.",
        },
    ),
    "broadcast shape": Question(
        (4, 2, 3),
        {
            (4, 1, 3): "the axis of size 1 in a is repeated too, to fit the 2 in b.",
            (2, 4, 3): "line the shapes up at their last axes, so that the 2 stands under the 1.",
        },
        "write (2, 1) under the end of (4, 1, 3), and take the larger size on each axis.",
    ),
    "float16 gap": Question(
        2049,
        {
            2048: "2048 is a power of two, so it is exact. Try the next number.",
            1025: "float16 stores 10 bits, but a leading 1 is implied, so it has 11.",
            65505: "that is where float16 ends. It starts to skip whole numbers much earlier.",
        },
        "count upwards until int(np.float16(n)) != n.",
    ),
    "unfused workloads": Question(
        5,
        {
            4: "that is the count with fusion. Which layer now needs a workload of its own?",
            7: "the Pad and the batch normalization are folded by other passes, which still run.",
            9: "only the fusion is turned off. The other passes still run.",
        },
        "start from the four workloads, and find the changes that fuse_activation made.",
    ),
    "event count": Question(
        42,
        {
            36: "the inferences have a start and an end too.",
            21: "each inference and each execution has two events: a start and an end.",
            14: "that is the count for one run, and there are three runs.",
        },
        "each run has one inference and six executions, and each of those has two events.",
    ),
    "fused time": Question(
        "a",
        {
            "b": "the clock is fine enough. Is there a moment when the convolution has ended and the ReLu has not?",
            "c": "the ReLu is still an entity, and the table above lists it.",
        },
    ),
    "relu intensity": Question(
        0.125,
        {
            0.25: "the result has to be written as well, which is four more bytes.",
            0.5: "count bytes, not values. A float32 has four bytes.",
            8: "that is bytes for each operation. Divide the other way round.",
        },
        "divide one operation by the bytes that are read and written for one element.",
    ),
    "interval": Question(
        "c",
        {
            "a": "the interval also holds values above 1, for which b would be the slower model.",
            "b": "the interval also holds 0.91, which would be a real gain. It does not prove that they are equal.",
        },
    ),
    "stored value": Question(
        1,
        {
            0: "1.03 is 20.6 steps. Round to the nearest step, not down.",
            21: "that is the number of steps from zero. Now add the zero point.",
            41: "the zero point is added when storing. It is subtracted when reading.",
        },
        "solve real = scale * (stored - zero point) for stored, and round to a whole number.",
    ),
    "outlier": Question(
        "b",
        {
            "a": "the sums are exact 32-bit integers, far from overflowing.",
            "c": "the samples showed the large channel too, so the range holds it. What happens to the other channels?",
        },
    ),
    "tail length": Question(
        6,
        {
            2: "that is the tail of a loop that takes four values, not eight.",
            24: "that is how many values the loop takes. The tail is what is left.",
        },
        "take away as many whole groups of eight as fit into 30.",
    ),
    "tile registers": Question(
        "b",
        {
            "a": "1 by 8 loads 9 values for 8 multiply-adds. A squarer tile shares each load better.",
            "c": "8 by 4 needs all 32 registers for its sums, and leaves none for the operands.",
        },
    ),
    "heatmap shape": Question(
        (1, 8, 48, 48),
        {
            (1, 48, 48, 8): "armnb computes in NHWC, but the outputs keep the file's layout, with the channels first.",
            (1, 8, 96, 96): "conv1 has a stride of 2.",
            (1, 32, 48, 48): "that is the result of conv1. How many filters does conv2 have?",
        },
        "give four sizes in the file's layout: (batch, channels, height, width).",
    ),
    "product sizes": Question(
        (256, 72, 40),
        {
            (256, 9, 40): "a window covers all 8 input channels, at each of its 9 pixels.",
            (256, 8, 40): "a window covers 3 by 3 pixels, with 8 channels each.",
            (196, 72, 40): "the image is padded, so the output has as many pixels as the input.",
            (16, 72, 40): "there is a row for each output pixel, not for each row of the image.",
        },
        "give three numbers: the output's pixels, the values in one window, and the output's channels.",
    ),
    "new batch": Question(
        "c",
        {
            "a": "the file was read once, by armnb.load. A model never looks at it again.",
            "b": "the packed weights have no axis for the batch, so they serve every batch.",
        },
    ),
    "cache bytes": Question(
        4096,
        {
            1024: "count all of it: four blocks, and four bytes for each float32.",
            2048: "each block keeps both keys and values.",
            16384: "the cache has 2 heads. The 8 heads of the queries share them.",
        },
        "multiply: blocks, tensors in each block, heads, channels, and bytes for a float32.",
    ),
    "cheap prompt": Question(
        "a",
        {
            "b": "each token of a prompt goes through the same dense layers as a decoded token.",
            "c": "both ran on one thread here.",
        },
    ),
    "file ratio": Question(
        4,
        {8: "a float32 has 32 bits, not 64.", 2: "that would be float16.", 0.25: "give how many times smaller it is."},
        "compare the bits of a float32 with those of an int8, and give a whole number.",
    ),
    "which runtime": Question(
        "b",
        {
            "a": "kernels differ from CPU to CPU, so the order on a laptop says little about the order on a board.",
            "c": "all runtimes run the same network, so they have the same count. Their kernels make the difference.",
        },
    ),
}


@check
def check_answer(question: str, answer: Any) -> str | None:
    """Check the answer to a question of the course. `question` is the name that the notebook gives."""
    entry = QUESTIONS[question]
    if answer is None:
        return NO_ANSWER
    if isinstance(answer, str):
        with suppress(ValueError):
            answer = float(answer.replace(",", ""))
    if is_same(answer, entry.right, tolerance=1e-9):
        return None
    return next((hint for wrong, hint in entry.hints.items() if is_same(answer, wrong, 1e-9)), entry.otherwise)
