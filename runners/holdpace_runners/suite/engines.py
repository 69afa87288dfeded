"""Engines. To add one, write `load(case, device) -> Workload` in a file of its own and list it here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Engine:
    """`runs` lists what it can run. It is the default engine for the first, unless an earlier one is.

    `prepare(case, device)` does ahead of `load` what is not the engine's load time, such as an export.
    """

    load: str | None
    runs: tuple[str, ...]
    extra: str | None = None
    params: tuple[str, ...] = ()
    prepare: str | None = None


ENGINES = {
    "torch": Engine("holdpace_runners.engines.pytorch:load", ("torch model", "python"), "torch"),
    "torch-compile": Engine("holdpace_runners.engines.pytorch:load", ("torch model", "python"), "torch"),
    "onnxruntime": Engine(
        "holdpace_runners.engines.onnxruntime:load",
        ("onnx", "torch model"),
        "onnx",
        ("provider",),
        prepare="holdpace_runners.engines.onnxruntime:prepare",
    ),
    "migraphx": Engine(
        "holdpace_runners.engines.migraphx:load",
        ("onnx", "torch model"),
        "onnx",
        prepare="holdpace_runners.engines.migraphx:prepare",
    ),
    "executor": Engine("holdpace_runners.engines.executor:load", ("plan",)),
    "python": Engine("holdpace_runners.engines.python:load", ("python",)),
    # A command is a process of its own, so nothing is loaded for it.
    "command": Engine(None, ("command",)),
}
