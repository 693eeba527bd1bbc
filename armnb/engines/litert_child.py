"""This program times a TFLite model's operators through LiteRT's C library. It imports nothing from armnb.

Its arguments are the library, the model, the number of threads, and 1 to use XNNPACK. It reads pickles from standard
input. The first lists the offsets of bytes to hide from the model's loader. Each later pickle asks for one run, and
holds new inputs or None to repeat the last ones. The answer is the result of `Session.run` with the program's CPU time
so far, or the text of an error.
"""

import ctypes
import mmap
import os
import pickle
import sys
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

CPU, HOST_MEMORY, FOR_WRITING = 1, 1, 1
INVOCATION, OWN_OPERATOR, DELEGATED_OPERATOR = 1, 2, 8
SPARE_BYTES = 64
Shape = tuple[int, ...]


class Event(ctypes.Structure):
    _fields_ = (
        ("tag", c_char_p), ("type", c_int), ("start_us", c_uint64), ("elapsed_us", c_uint64),
        ("memory", c_size_t * 6), ("index", c_uint64), ("subgraph", c_uint64), ("source", c_int),
    )  # fmt: skip


class TensorType(ctypes.Structure):
    _fields_ = (("element", c_int), ("rank", ctypes.c_uint), ("sizes", c_int * 8), ("strides", ctypes.c_uint * 8))


class Session:
    """A Session is a compiled model with its profiler, and a buffer for each input and output."""

    def __init__(self, library: str, path: str, threads: int, uses_xnnpack: bool, hidden: list[int]) -> None:
        self._library, self._libc = ctypes.CDLL(library), ctypes.CDLL(None)
        self._libc.strdup.restype = c_void_p
        self._environment = self.get("CreateEnvironment", 0, None)
        model, options = self._load(path, hidden), self.get("CreateOptions")
        self.call("SetOptionsHardwareAccelerators", options, CPU)
        cpu = f"num_threads = {threads}" + ("" if uses_xnnpack else '\nkernel_mode = "builtin"')
        for key, text in (b"runtime_options_string", "enable_profiling = true"), (b"cpu_options", cpu):
            owned = c_void_p(self._libc.strdup(text.encode()))  # the library frees it
            self.call("AddOpaqueOptions", options, self.get("CreateOpaqueOptions", key, owned, self._libc.free))
        self._compiled = self.get("CreateCompiledModel", self._environment, model, options)
        self._signature = self.get("GetModelSignature", model, c_size_t(0))
        self._profiler = self.get("CompiledModelGetProfiler", self._compiled)
        self._buffers: dict[str, list[c_void_p]] = {"Input": [], "Output": []}
        self._layout: Any = None

    def _load(self, path: str, hidden: list[int]) -> Any:
        """Load the model, with the bytes at the offsets `hidden` set to 0 while it loads.

        The loader refuses fields that the recurrent kernels need. The kernels read those bytes later, once restored.
        """
        if not hidden:
            return self.get("CreateModelFromFile", self._environment, os.fsencode(path))
        with open(path, "rb") as file:
            self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        originals = {place: self._content[place] for place in hidden}
        for place in hidden:
            self._content[place] = 0
        start = byref(ctypes.c_char.from_buffer(self._content))
        model = self.get("CreateModelFromBuffer", self._environment, start, c_size_t(len(self._content)))
        for place, byte in originals.items():
            self._content[place] = byte
        return model

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"LiteRt{name}")(*arguments):
            raise OSError(f"LiteRt{name} gave the status {status}")

    def get(self, name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
        """Call a C function that returns its result through a pointer in its last argument, and return that result."""
        self.call(name, *arguments, byref(result := kind()))
        return result

    def _tensors(self, side: str) -> list[tuple[c_void_p, int]]:
        """Return the signature's "Input" or "Output" tensors, each with its index in the file."""
        count = self.get(f"GetNumSignature{side}s", self._signature, kind=c_size_t).value
        tensors = [self.get(f"GetSignature{side}TensorByIndex", self._signature, c_size_t(n)) for n in range(count)]
        return [(tensor, self.get("GetTensorIndex", tensor, kind=ctypes.c_uint32).value) for tensor in tensors]

    def feed(self, inputs: dict[int, tuple[Shape, bytes]], outputs: dict[int, tuple[Shape, int]]) -> None:
        """Copy in new inputs. Both dictionaries are keyed by the tensors' indices in the file."""
        sizes = {index: (shape, len(data)) for index, (shape, data) in inputs.items()} | outputs
        is_resized = sizes != self._layout
        if is_resized:
            self._allocate(sizes)
        for (_, index), buffer in zip(self._tensors("Input"), self._buffers["Input"], strict=True):
            self.call("LockTensorBuffer", buffer, byref(address := c_void_p()), FOR_WRITING)
            ctypes.memmove(address, inputs[index][1], len(inputs[index][1]))
            self.call("UnlockTensorBuffer", buffer)
        if is_resized:  # the first run also prepares every operator, so it is not timed
            self.run()

    def _allocate(self, sizes: dict[int, tuple[Shape, int]]) -> None:
        old, self._buffers, self._layout = self._buffers, {"Input": [], "Output": []}, sizes
        for side, buffers in self._buffers.items():
            for position, (tensor, index) in enumerate(self._tensors(side)):
                (shape, size), kind = sizes[index], self.get("GetRankedTensorType", tensor, kind=TensorType)
                if side == "Input" and tuple(kind.sizes[: len(shape)]) != shape:
                    place = self._compiled, c_size_t(0), c_size_t(position)
                    self.call(
                        "CompiledModelResizeInputTensor", *place, (c_int * len(shape))(*shape), c_size_t(len(shape))
                    )
                kind.rank, kind.sizes[: len(shape)] = len(shape), shape
                room = c_size_t(size * (1 if side == "Input" else 2) + SPARE_BYTES)  # an output's size may vary by run
                buffers.append(self.get("CreateManagedTensorBuffer", self._environment, HOST_MEMORY, byref(kind), room))
        for buffer in *old["Input"], *old["Output"]:
            self._library.LiteRtDestroyTensorBuffer(buffer)

    def run(self) -> tuple[int, int, list[tuple[str, int, bool, int, int]]]:
        """Return the start, the end, and for each event its tag, index, whether it is delegated, start and duration."""
        sides = [
            each for side in self._buffers.values() for each in (c_size_t(len(side)), (c_void_p * len(side))(*side))
        ]
        self.call("ResetProfiler", self._profiler)
        self.call("StartProfiler", self._profiler)
        start = time.monotonic_ns()
        self.call("RunCompiledModel", self._compiled, c_size_t(0), *sides)
        count = self.get("GetNumProfilerEvents", self._profiler, kind=c_int).value
        self.call("GetProfilerEvents", self._profiler, count, events := (Event * count)())
        # The profiler measures memory around each stage of the call, which takes longer than running a small model. So
        # the inference is taken to be the innermost stage, which spans just the operators.
        stages = [event for event in events if event.type == INVOCATION]
        whole = next(event for event in stages if event.tag == b"Invoke")
        start += 1000 * (whole.start_us - stages[0].start_us)
        end, origin, now, found = start + 1000 * max(whole.elapsed_us, 1), whole.start_us, 0, []
        for event in events:
            if event.type in (OWN_OPERATOR, DELEGATED_OPERATOR) and event.subgraph == 0:
                is_delegated = event.type == DELEGATED_OPERATOR
                # XNNPACK's events have no start time, so each starts when the previous one ends
                now = now if is_delegated else event.start_us - origin
                found.append((event.tag.decode(errors="replace"), event.index, is_delegated, now, event.elapsed_us))
                now += event.elapsed_us
        return start, end, found


def main(library: str, path: str, threads: str, uses_xnnpack: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keep the library's own printing out of the answers
    try:
        session = Session(library, path, int(threads), uses_xnnpack == "1", pickle.load(sys.stdin.buffer))
        while True:
            if request := pickle.load(sys.stdin.buffer):
                session.feed(*request)
            answers.write(pickle.dumps((session.run(), time.process_time())))
            answers.flush()
    except (OSError, AttributeError, LookupError, ValueError, StopIteration) as error:
        answers.write(pickle.dumps(str(error)))
        answers.flush()
        sys.stdin.buffer.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
