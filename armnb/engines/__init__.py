"""This package runs networks on ONNX Runtime and LiteRT. They are used only when the user asks for them by name."""

from importlib import import_module
from importlib.util import find_spec

from armnb.engines.base import PeerModel
from armnb.errors import Error, UnsupportedError
from armnb.graph import Network
from armnb.runtime.engine import require_engine
from armnb.runtime.options import Options

__all__ = ["PeerModel", "installed"]

PEERS = {"onnxruntime": ("onnxruntime", "OnnxRuntimeModel"), "litert": ("ai_edge_litert", "LiteRtModel")}
"""Maps each engine to the module that it needs, and the name of its model class."""


def installed() -> list[str]:
    """Return the engines that can be used here, with "armnb" first."""
    return ["armnb", *(name for name, (module, _) in PEERS.items() if find_spec(module))]


def on_engine(engine: str, net: Network, options: Options, has_own_threads: bool, state_of: object) -> PeerModel:
    """Compile a network for an engine other than armnb's own."""
    require_engine(engine)
    has_backends = [backend.name for backend in options.backends] != ["CpuAcc", "CpuRef"]
    given = {"backends": has_backends, "skip": options.skip, "cores": options.cores, "kernels": options.kernels}
    if unfit := [name for name, value in (given | {"state_of": state_of}).items() if value]:
        raise Error(f"{unfit[0]}= is for armnb's own runtime; engine={engine!r} takes only threads= and optimize=")
    if engine not in installed():
        raise UnsupportedError(f"engine={engine!r} needs one more package: pip install 'armnb[{engine}]'")
    kind = getattr(import_module(f"armnb.engines.{engine}"), PEERS[engine][1])
    return kind(net, options.threads, options.optimize, has_own_threads)
