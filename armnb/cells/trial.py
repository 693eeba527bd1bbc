"""This module tries a kernel in a child process, where a crash does no harm. trial.c starts that process."""

import ctypes
import mmap
import os
import signal
from collections.abc import Sequence

import numpy as np

from armnb._native import ffi
from armnb.cells import compiler
from armnb.display.text import counted
from armnb.errors import Error
from armnb.graph import Array, Node

PAGE = mmap.PAGESIZE
MOAT = 64 * PAGE  # the bytes on either side of a tensor, in which any access causes a fault
CANARY = 0xA5  # memory is filled with this byte, to show later whether the kernel wrote to it
LEAST_SECONDS = 3
SLOWEST_RATE = 5e7  # operations a second; even a plain loop is much faster
OTHER_ENDS = {
    signal.SIGFPE: "it divided an integer by zero",
    signal.SIGILL: "it reached an instruction that this CPU lacks",
    signal.SIGTRAP: "it reached a trap, which compilers put where the behaviour is undefined",
    signal.SIGABRT: "it aborted, as a failed assert does",
}


class Endless(Error):
    """This error means that the kernel did not return in time."""


class Fenced:
    """This class holds a copy of one tensor, in memory that is shared with the child process.

    Protected pages follow the tensor, and a known pattern lies before it. So an access outside the tensor is noticed.
    """

    def __init__(self, name: str, content: Array, is_read_only: bool) -> None:
        self.name, self.itemsize, size = name, content.itemsize, content.nbytes
        room = size + -size % PAGE
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * MOAT), np.uint8)
        self.canary, self.bytes = np.split(memory[MOAT : MOAT + room], [room - size])
        self.canary[:], self.bytes[:] = CANARY, content.reshape(-1).view(np.uint8)
        first = memory.ctypes.data
        self.start, self.end = first + MOAT + room - size, first + MOAT + room
        _protect(first, MOAT, 0)
        _protect(self.end, MOAT, 0)
        _protect(first + MOAT, room * is_read_only, mmap.PROT_READ)

    def explain(self, address: int) -> str | None:
        """Describe the mistake behind a fault at this address, or return None if it is not near this tensor."""
        if self.end <= address < self.end + MOAT:
            index, count = (address - self.start) // self.itemsize, len(self.bytes) // self.itemsize
            return (
                f"it went past the end of {self.name}, which has {counted(count, 'element')}, and touched "
                f"{self.name}[{index}]. Is the loop's tail right?"
            )
        if self.start - MOAT - PAGE <= address < self.start:
            return f"it went in front of the start of {self.name}"
        return f"it wrote to {self.name}, which is const" if self.start <= address < self.end else None


def _protect(address: int, size: int, access: int) -> None:
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access)


def unwritten_outputs(
    compiled: compiler.Compiled, node: Node, names: Sequence[str], operands: Sequence[Array], numbers: Sequence[float]
) -> list[bool]:
    """Try the kernel in a child process. Return, for each output, whether some of its elements were not written.

    Raise an Error if the kernel crashes, does not end, or writes outside its tensors.
    """
    blanks = [np.full(tensor.nbytes, CANARY, np.uint8).view(tensor.dtype) for tensor in node.outputs]
    fences = [
        Fenced(name, x, at < len(operands))
        for at, (name, x) in enumerate(zip(names, [*operands, *blanks], strict=True))
    ]
    pointers = [ffi.cast("void *", fence.start) for fence in fences]
    params, (output, *others) = ffi.new("double[]", [0, 0, 0, *numbers]), pointers[len(operands) :]
    work = ffi.new(
        "armnb_work *",
        {"params": params, "inputs": pointers[: len(operands)], "output": output, "more_outputs": others},
    )
    report = np.frombuffer(mmap.mmap(-1, 3 * np.dtype(np.uintp).itemsize), np.uintp)
    seconds = int(LEAST_SECONDS + max(node.operations, sum(len(fence.bytes) for fence in fences)) / SLOWEST_RATE)

    run, place, shared = (
        compiler.ffi.cast("void *", at)
        for at in (compiled.address, int(ffi.cast("uintptr_t", work)), report.ctypes.data)
    )
    if (child := compiled.library.armnb_try(run, place, seconds, shared)) < 0:
        raise Error(f"cannot start a process to try the kernel in: {os.strerror(compiler.ffi.errno)}")
    try:
        ending = -os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except KeyboardInterrupt:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        raise

    has_returned, address, fault = report.tolist()
    if ending == signal.SIGALRM:
        raise Endless(f"the kernel did not return within {seconds} s. Does each loop end?")
    if not has_returned:
        raise Error(f"the kernel crashed in its trial run: {_cause(fault or ending, address, fences)}")
    for fence in fences:
        if (fence.canary != CANARY).any():
            raise Error(f"the kernel wrote in front of the start of {fence.name}, in its trial run")
    written = zip(fences[len(operands) :], node.outputs, strict=True)
    return [
        bool((fence.bytes.reshape(-1, tensor.dtype.itemsize) == CANARY).all(axis=1).any()) for fence, tensor in written
    ]


def _cause(ending: int, address: int, fences: Sequence[Fenced]) -> str:
    """Describe why the child process ended, given the signal that ended it and the address of the fault."""
    if ending not in (signal.SIGSEGV, signal.SIGBUS):
        return OTHER_ENDS.get(ending, f"it was ended by signal {ending}" if ending > 0 else "it called exit")  # type: ignore[call-overload]
    explained = next(filter(None, (fence.explain(address) for fence in fences)), None)
    if not explained and address < MOAT:
        return "it used a null pointer" + (
            ", or a misaligned or wild one, or overflowed its stack" if not address else ""
        )
    return explained or "it touched memory outside its operands and outputs"
