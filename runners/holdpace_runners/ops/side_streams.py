"""Seeing which streams a function uses, and making its side streams part of the call."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def watch_streams(on_switch: Callable[[torch.cuda.Stream], object]) -> Iterator[None]:
    """Within the block, call `on_switch` at the first line of Python after the current stream has changed.

    It traces lines, because a dispatch mode would miss Triton's launches and turn `torch.compile` off.
    """
    current_address, index = torch._C._cuda_getCurrentRawStream, torch.cuda.current_device()
    last = current_address(index)

    def on_line(*_: object) -> Any:
        nonlocal last
        if (address := current_address(index)) != last:
            last = address
            on_switch(torch.cuda.current_stream())
        return tracer

    # torch.compile would compile the tracer too. Asked this way because importing it takes seconds.
    tracer: Any = torch.compiler.disable(on_line) if "torch._dynamo" in sys.modules else on_line
    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        yield
    finally:
        sys.settrace(before)


@contextmanager
def joining_streams() -> Iterator[list[torch.cuda.Stream]]:
    """Make the block's side streams start after the current stream, and end before it goes on.

    Their work then lies between two events on the current stream, and in a graph that it captures, also if
    the block itself never forks or joins them. It gives the list of the side streams.
    """
    main = torch.cuda.current_stream()
    start, sides = main.record_event(), list[torch.cuda.Stream]()

    def fork(stream: torch.cuda.Stream) -> None:
        if stream.cuda_stream not in [each.cuda_stream for each in (main, *sides)]:
            sides.append(stream)
            stream.wait_event(start)

    try:
        with watch_streams(fork):
            yield sides
    finally:
        for stream in sides:
            main.wait_stream(stream)
