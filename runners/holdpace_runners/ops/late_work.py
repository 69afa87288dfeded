"""Finding work that a function has left to a thread, and that goes on after it has returned."""

import ctypes
import sys
import time

import torch

from holdpace_runners.ops.agreement import disagreement
from holdpace_runners.ops.caller import Caller, copied
from holdpace_runners.ops.errors import WrongOutputError
from holdpace_runners.ops.tensors import is_dense, leaves_of

_THREAD_SECONDS = 0.1


def require_idle_threads(caller: Caller) -> None:
    """Raise if a thread writes to the host's tensors after the call.

    They are read without giving up the interpreter's lock, as torch would, or the thread would catch up.
    """
    inputs, interval = caller.draw(), sys.getswitchinterval()
    sys.setswitchinterval(_THREAD_SECONDS)
    try:
        result = caller.op.function(*inputs.arguments)
        tensors = [each for each in leaves_of([result, inputs.tensors]) if is_dense(each) and each.is_cpu]
        at_return = [_bytes_of(each) for each in tensors]
    finally:
        sys.setswitchinterval(interval)
    time.sleep(_THREAD_SECONDS)
    if at_return != [_bytes_of(each) for each in tensors]:
        raise WrongOutputError("it returns while its work is still running: a thread writes to its tensors")


def require_finished(caller: Caller) -> None:
    """Raise if a thread writes to the outputs later. As its own reference, it would be late each time."""
    outputs = caller.call(caller.draw())
    at_return = copied(outputs)
    time.sleep(_THREAD_SECONDS)
    caller.synchronize()
    if fault := disagreement(at_return, outputs, 0):
        raise WrongOutputError(f"it returns while its work is still running: {fault}")


def _bytes_of(tensor: torch.Tensor) -> bytes:
    memory = tensor.untyped_storage()
    return (ctypes.c_char * memory.nbytes()).from_address(memory.data_ptr()).raw
