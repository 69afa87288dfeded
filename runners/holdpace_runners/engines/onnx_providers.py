"""ONNX Runtime's execution providers: which go with a device, and whether one really ran."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from holdpace.errors import HoldpaceError, suggest
from holdpace_runners.devices.base import Stream
from holdpace_runners.engines.onnx_wheels import GPU_WHEELS, onnxruntime

_SUFFIX = "ExecutionProvider"
CPU = f"CPU{_SUFFIX}"
# The operators that do a model's arithmetic, also when fused or quantised.
_HEAVY = re.compile(r"Conv(?!ert)|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN")


@dataclass(frozen=True)
class Provider:
    """An execution provider.

    `helper` is the provider on the same card that gets the nodes that this one leaves.
    """

    name: str
    device: str = "cpu"
    takes_stream: bool = False
    options: dict[str, str] = field(default_factory=dict)
    helper: "Provider | None" = None

    def chain(self, stream: Stream | None) -> list[tuple[str, dict[str, str]]]:
        """This provider and its helpers, in the form that a session takes."""
        on_stream = {"user_compute_stream": str(stream.address)} if stream and self.takes_stream else {}
        return [(self.name, self.options | on_stream), *(self.helper.chain(stream) if self.helper else ())]


# fp32 means fp32: by default it would compute in TF32.
_CUDA = Provider(f"CUDA{_SUFFIX}", "cuda", True, {"use_tf32": "0"})
# The first for a device is its default. Any provider that is not here works on the host's memory.
_KNOWN = (
    Provider(CPU),
    _CUDA,
    Provider(f"Tensorrt{_SUFFIX}", "cuda", True, helper=_CUDA),
    Provider(f"NvTensorRTRTX{_SUFFIX}", "cuda"),
    Provider(f"MIGraphX{_SUFFIX}", "hip"),
    Provider(f"ROCM{_SUFFIX}", "hip"),
)


def choose_provider(asked: object, device: str) -> Provider:
    """The provider that `params.provider` names, or else the device's default."""
    available = onnxruntime.get_available_providers()
    others = [Provider(name) for name in (*onnxruntime.get_all_providers(), *available)]
    providers = {_short(provider.name): provider for provider in (*others, *_KNOWN)}
    if asked is None:
        provider = next(provider for provider in _KNOWN if provider.device == device)
    elif (word := _short(str(asked))) in providers:
        provider = providers[word]
    else:
        raise HoldpaceError(f"params.provider: {asked!r} is unknown, {suggest(word, providers)}")
    if provider.name not in available:
        wheel = GPU_WHEELS.get(provider.device)
        advice = f". Uninstall every ONNX Runtime wheel, and then install {wheel} alone" if wheel else ""
        raise HoldpaceError(
            f"{provider.name} is not available: "
            f"this build of ONNX Runtime {onnxruntime.__version__} has {', '.join(available)}{advice}"
        )
    if provider.device != device:
        raise HoldpaceError(f"{provider.name} goes with --device {provider.device}, and this is {device}")
    return provider


def require_started(provider: Provider, started: Sequence[str]) -> None:
    """Raise unless the provider started. One that lacks its libraries is dropped with only a warning."""
    if provider.name not in started:
        raise HoldpaceError(f"{provider.name} failed to start, and {started[0]} would run in its place")


def require_ran(provider: Provider, nodes: Sequence[tuple[str, str]]) -> None:
    """Raise unless the provider did the model's arithmetic.

    `nodes` has the operator and the provider of each node that ran. Shapes on the CPU are normal.
    """
    nodes = [(operator, ran) for operator, ran in nodes if not operator.startswith("Memcpy")]
    if not any(ran == provider.name for _, ran in nodes):
        instead = " and ".join(sorted({ran for _, ran in nodes})) or "nothing"
        raise HoldpaceError(f"{provider.name} takes none of the model's nodes: {instead} runs them")
    left = sorted({operator for operator, ran in nodes if ran == CPU and _HEAVY.search(operator)})
    if left and provider.device != "cpu":
        raise HoldpaceError(f"{provider.name} leaves {', '.join(left)} to the CPU: the rate is not the GPU's")


def _short(name: str) -> str:
    return name.lower().removesuffix(_SUFFIX.lower())
