"""Random plans over slices of a few buffers, with what they give when run one step at a time."""

import numpy as np
from hypothesis import strategies as st

from holdpace_runners.devices.base import Kernel
from holdpace_runners.executor.plan import Plan
from holdpace_runners.executor.schedule import HOST, NULL, Do, Record, Wait

LENGTH = 4
# Neither commutative nor idempotent, so that any other order of two steps gives other values.
MIX = Kernel(
    "mix",
    """extern "C" __global__ void mix(unsigned* y, const unsigned* a, const unsigned* b, unsigned salt) {
      y[threadIdx.x] = a[threadIdx.x] * 31u + b[threadIdx.x] * 17u + salt; }""",
    lambda y, a, b, salt: np.copyto(y, a * np.uint32(31) + b * np.uint32(17) + salt),
)


@st.composite
def plans(draw):
    """A plan, its pinned input and its pinned output."""
    plan = Plan()
    source, result = plan.pinned("in", LENGTH, np.uint32), plan.pinned("out", (3, LENGTH), np.uint32)
    filled = [plan.buffer(f"kept {n}", LENGTH, np.uint32) for n in range(2)]
    plan.copy(filled[0], source)
    for number in range(draw(st.integers(1, 14))):
        is_new = draw(st.booleans())
        size = LENGTH if is_new else draw(st.integers(1, LENGTH))

        def part(region, size=size):
            start = draw(st.integers(0, LENGTH - size))
            return region[start : start + size]

        whole = (
            plan.scratch(f"scratch {number}", LENGTH, np.uint32) if is_new else draw(st.sampled_from(filled))
        )
        target, others = part(whole), st.sampled_from([region for region in filled if region is not whole])
        if draw(st.integers(0, 3)):
            a, b = part(draw(others)), part(draw(others))
            plan.launch(
                MIX,
                target,
                a,
                b,
                np.uint32(number),
                grid=1,
                block=size,
                writes=[target],
                name=f"mix {number}",
            )
        else:
            plan.copy(target, part(draw(others | st.just(source))), name=f"copy {number}")
        filled += [whole] * is_new
    for row in range(3):
        plan.copy(result[row : row + 1], draw(st.sampled_from(filled)), name=f"download {row}")
    return plan, source, result


def serial_results(plan, source, result, inputs):
    memory = {buffer: np.zeros(buffer.nbytes, np.uint8) for buffer in plan.buffers}

    def values(region):
        return memory[region.buffer][region.start : region.stop].view(np.uint32)

    for each in inputs:
        values(source)[:] = each
        for step in plan.steps:
            if hasattr(step, "kernel"):
                MIX.on_cpu(*map(values, step.arguments[:3]), step.arguments[3])
            else:
                values(step.writes[0])[:] = values(step.reads[0])
        yield values(result).tolist()


def unordered_pairs(schedule, launches=2):
    """The slow and obvious way: every step's set of ancestors, and every pair of steps."""
    assert not {NULL, HOST} & set(schedule.streams)
    before, recorded, done, pairs = {}, {}, [], set()

    def touches(regions, others):
        return any(
            schedule.home(a.buffer) is schedule.home(b.buffer) and a.start < b.stop and b.start < a.stop
            for a in regions
            for b in others
        )

    for launch in range(launches):
        for instruction in schedule.instructions:
            known = before.setdefault(instruction.stream, set())
            if isinstance(instruction, Record):
                recorded[instruction.event] = set(known)
            elif isinstance(instruction, Wait):
                known |= recorded[instruction.event]
            elif isinstance(instruction, Do):
                step = instruction.step
                for index, other in enumerate(done):
                    conflict = touches(step.writes, other.reads + other.writes) or touches(
                        step.reads, other.writes
                    )
                    if conflict and index not in known:
                        pairs.add((other.name, step.name))
                known.add(len(done))
                done.append(step)
        for index, step in enumerate(done if launch == 0 else ()):
            pinned = any(region.buffer.kind == "pinned" for region in step.reads + step.writes)
            if pinned and index not in before[0]:
                pairs.add((step.name, "the host"))
    return pairs
