"""The check of an operator: right outputs as it is timed, untouched inputs, and no race."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial

import torch
from torch.utils._pytree import tree_map_only

from holdpace.text import one_line
from holdpace_runners.failures import CaseError
from holdpace_runners.ops.agreement import disagreement
from holdpace_runners.ops.caller import Caller, copied
from holdpace_runners.ops.gpu import Gpu
from holdpace_runners.ops.side_streams import watch_streams
from holdpace_runners.ops.tensors import Inputs, Outputs, is_dense, outputs_of, poison

# Runs the function on the given values. Returns copies of its outputs, and the inputs that it really had.
Run = Callable[[Inputs], tuple[Outputs, Inputs]]
_ROUNDS = 2
_MOST_STALLS_A_CALL = 16
_MOST_SIDE_STREAMS = 8
_THREAD_SECONDS = 0.1
# An output with this many different values is no constant such as a mask.
_VARIED = 16


class WrongOutputError(Exception):
    """The check failed. The message says how."""


class RaceError(WrongOutputError):
    """The outputs are wrong, but right when the streams are serialised."""


class Check:
    """Runs an operator on fresh values, always at the same addresses, and holds it against its reference.

    A right answer is worked out only after the call, so no freed memory holds it. Without a reference, the
    function itself gives it: serialised, and at other addresses.
    """

    def __init__(self, caller: Caller, tolerance: float) -> None:
        self._caller, self._tolerance = caller, tolerance
        self._inputs = caller.draw()
        self._last: tuple[Inputs, Outputs, Outputs] | None = None

    def graph_is_faithful(self, replay: Run) -> bool:
        """Whether a replay on new values gives what a call gives."""
        values = self._caller.draw()
        got, _ = replay(values)
        called = self._caller.call_serialised(values)
        return not disagreement(got, called, self._tolerance) or not (
            self._is_repeatable or _not_a_number(got)
        )

    def run(self, replay: Run | None, gpu: Gpu | None, stall: float | None) -> None:
        """Check everything. With `stall`, hunt for races with stalls of that length."""
        for _ in range(_ROUNDS + 1):
            self._require(self._call, "")
        if fault := self._trial(self._call_on_poisoned_memory):
            raise WrongOutputError(f"it leaves memory unwritten, or reads such memory: {fault}")
        for _ in range(_ROUNDS):
            if replay and (fault := self._trial(replay, seeded=False)):
                raise WrongOutputError(f"stream-ordering or capture fault: wrong as a graph: {fault}")
        if gpu and stall:
            self._hunt(partial(gpu.stall, stall))
        if not self._caller.op.reference and threading.active_count() > 1:
            self._require_finished()

    def _require_finished(self) -> None:
        """Raise if a thread writes to the outputs later. As its own reference, it would be late each time."""
        outputs = self._caller.call(self._caller.draw())
        at_return = copied(outputs)
        time.sleep(_THREAD_SECONDS)
        self._caller.synchronize()
        if fault := disagreement(at_return, outputs, 0):
            raise WrongOutputError(f"it returns while its work is still running: {fault}")

    def _hunt(self, stall: Callable[[], None]) -> None:
        """Stall each stream in turn. Streams are numbered in the order in which a call first uses them."""
        seen: list[int] = []

        def call_with_stalled(number: int, values: Inputs) -> tuple[Outputs, Inputs]:
            seen[:], stalls = [torch.cuda.current_stream().cuda_stream], iter(range(_MOST_STALLS_A_CALL))

            def on_switch(stream: torch.cuda.Stream) -> None:
                if stream.cuda_stream not in seen:
                    seen.append(stream.cuda_stream)
                if seen.index(stream.cuda_stream) == number and next(stalls, None) is not None:
                    stall()

            # Before the inputs are written, so that a stream which does not wait for them reads the old ones.
            on_switch(torch.cuda.current_stream())
            self._inputs.refill(values)
            with watch_streams(on_switch):
                result = self._caller.op.function(*self._inputs.arguments)
            return self._collect(self._caller.outputs(result, self._inputs))

        for number in range(1 + _MOST_SIDE_STREAMS):
            if number and number >= len(seen):
                break
            name = f"side stream {number}" if number else "the caller's stream"
            for _ in range(_ROUNDS):
                self._require(partial(call_with_stalled, number), f" with {name} stalled")

    def _require(self, run: Run, condition: str) -> None:
        if not (fault := self._trial(run)):
            return
        if self._caller.on_gpu and not self._trial(partial(self._call, serialised=True)):
            raise RaceError(f"stream-ordering fault: wrong{condition}, right when serialised: {fault}")
        raise WrongOutputError(f"not within tolerance: {fault}")

    def _call(self, values: Inputs, serialised: bool = False) -> tuple[Outputs, Inputs]:
        caller, inputs = self._caller, self._inputs
        inputs.refill(values)
        if serialised:
            return self._collect(
                caller.outputs(caller.serialised(caller.op.function, inputs.arguments), inputs)
            )
        return self._collect(caller.call(inputs))

    def _call_on_poisoned_memory(self, values: Inputs) -> tuple[Outputs, Inputs]:
        with _new_memory_poisoned():
            return self._call(values, serialised=True)

    def _collect(self, outputs: Outputs) -> tuple[Outputs, Inputs]:
        """Read the outputs at once, as a caller would. Poison them for the call that gets their memory."""
        got = copied(outputs)
        self._caller.synchronize()
        own = {memory.data_ptr() for memory in self._inputs.memory}
        poison({name: each for name, each in outputs.items() if each.untyped_storage().data_ptr() not in own})
        return got, self._inputs

    def _trial(self, run: Run, seeded: bool = True) -> str | None:
        """Run on fresh values, and describe what was wrong. A graph's random numbers are not `seeded`."""
        caller, values, seed = self._caller, self._caller.draw(), self._caller.next_seed()
        caller.synchronize()
        caller.seed(seed)
        got, inputs = run(values)
        caller.synchronize()
        require_untouched(caller, inputs, values)
        # The values, with whatever else the function was given beside its tensors.
        original = inputs.copy()
        original.refill(values)
        if not (seeded and caller.op.reference) and not self._is_repeatable:
            return _not_a_number(got)
        last, faults = self._last, []
        differs = last is not None and not values.has_values_of(last[0])
        for expected in self._right_answers(original, got, seed):
            self._last = values, got, expected
            fault = disagreement(got, expected, self._tolerance, last[2] if last and differs else None)
            if not fault:
                return _same_answer(got, last[1]) if last and differs and not caller.op.reference else None
            faults.append(fault)
        return f"{faults[0]} (tolerance {self._tolerance:g})"

    def _right_answers(self, original: Inputs, got: Outputs, seed: int) -> Iterator[Outputs]:
        """The reference's answer on wider inputs, and where that need not be right, on the same inputs."""
        if not self._caller.op.reference:
            yield self._caller.call_serialised(original)
            return
        wide, widened = original.copy(), None
        wide.arguments = tree_map_only(torch.Tensor, _widen, wide.arguments)
        # It may take only the narrow type, or hold weights of that type.
        with suppress(CaseError, WrongOutputError):
            widened = self._reference(wide, got, seed)
        if widened:
            yield widened
            # In a wider type, rounding to integers falls otherwise, and other random numbers are drawn.
            if all(each.is_floating_point() for each in got.values()) and self._is_repeatable:
                return
        try:
            yield self._reference(original, got, seed)
        except CaseError:
            if not widened:
                raise

    def _reference(self, inputs: Inputs, got: Outputs, seed: int) -> Outputs:
        """The reference's outputs, under the names of the function's."""
        caller = self._caller
        assert caller.op.reference
        caller.seed(seed)
        try:
            result = caller.serialised(caller.op.reference, inputs.arguments)
        except Exception as error:
            cause = one_line(f"{type(error).__name__}: {error}", 400)
            raise CaseError("setup_error", f"the reference could not run: {cause}") from error
        # It may return the new values of in-place arguments, or write them as the function does.
        expected = outputs_of(result, inputs, ())
        if len(expected) < len(got):
            expected = outputs_of(result, inputs, caller.op.in_place)
        values = [expected[name] for name in (got if expected.keys() == got.keys() else expected)]
        sizes, needed = ([each.numel() for each in side] for side in (values, got.values()))
        if sizes != needed:
            raise WrongOutputError(f"its outputs have {needed[:8]} elements, and the reference's {sizes[:8]}")
        if any(each.isnan().any() for each in values):
            raise CaseError("setup_error", "the reference's own output is not a number on these inputs")
        return copied(dict(zip(got, values, strict=True)))

    @cached_property
    def _is_repeatable(self) -> bool:
        """Whether two calls agree, given the same values at the same addresses. With dropout they do not."""
        values = self._caller.draw()
        inputs = values.copy()
        first = self._caller.call_serialised(inputs)
        inputs.refill(values)
        return not disagreement(self._caller.call_serialised(inputs), first, self._tolerance)


def require_untouched(caller: Caller, inputs: Inputs, original: Inputs) -> None:
    """Raise if the function has written to an argument that is not declared."""
    if (position := inputs.changed(original, caller.op.in_place)) is not None:
        raise WrongOutputError(
            f"it overwrote argument {position}. If it is meant to, give TorchOp in_place=[{position}]"
        )


def _not_a_number(got: Outputs) -> str | None:
    """Describe an element that is NaN, if there is one."""
    # Against a copy: on a GPU, torch takes a tensor for equal to itself without looking.
    return disagreement(got, copied(got), 0)


def _same_answer(got: Outputs, before: Outputs) -> str | None:
    """The fault of a function whose outputs, though they are no constants, did not follow its inputs."""
    if all(map(torch.equal, got.values(), before.values())) and any(
        each.is_floating_point() and len(each.float().unique()) >= _VARIED for each in got.values()
    ):
        return "other inputs gave the very same outputs. If that is right, give TorchOp a reference"
    return None


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    if not is_dense(tensor):
        return tensor
    wider = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.float32: torch.float64}
    return tensor.to(wider.get(tensor.dtype, tensor.dtype))


@contextmanager
def _new_memory_poisoned() -> Iterator[None]:
    """Within the block, `torch.empty` and its kin give NaN, as they do in torch's deterministic mode."""
    with ExitStack() as scope:
        scope.enter_context(warnings.catch_warnings(action="ignore"))
        if "torch._dynamo" in sys.modules:
            # The mode would make torch.compile compile again.
            scope.enter_context(torch.compiler.set_stance("force_eager"))
        was_on = torch.are_deterministic_algorithms_enabled()
        only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
        scope.callback(torch._C._set_deterministic_algorithms, was_on, warn_only=only_warned)
        # The public function imports the compiler.
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        yield
