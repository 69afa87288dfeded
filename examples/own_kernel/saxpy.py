"""Your own kernel on the stream executor. Run this file, or measure it: `holdpace run` in this folder."""

import numpy as np

from holdpace_runners import Kernel, Plan, Program, Workload, find_race, open_device

SAXPY = Kernel(
    "saxpy",
    """
    extern "C" __global__ void saxpy(float* y, const float* x, float a, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] = a * x[i] + 1.f;
    }""",
    on_cpu=lambda y, x, a, n: np.copyto(y, a * x + 1),
)


def workload(size: int) -> Workload:
    plan = Plan()
    source, result = plan.pinned("source", (2, size)), plan.pinned("result", (2, size))
    # The rows share no bytes, so the planner gives each a stream of its own.
    for row in (slice(0, 1), slice(1, 2)):
        x, y = plan.scratch("x", size), plan.scratch("y", size)
        plan.copy(x, source[row])
        plan.launch(SAXPY, y, x, np.float32(2), np.int32(size), grid=size // 256 + 1, block=256, writes=[y])
        plan.copy(result[row], y)
    return Workload(
        plan=plan,
        streams=2,
        inputs=[source],
        outputs=[result],
        make_inputs=lambda rng: [rng.standard_normal(source.shape)],
        reference=lambda x: [2 * x.astype(np.float64) + 1],
        items=source.size,
        unit="elements/s",
    )


if __name__ == "__main__":
    work = workload(size=4)
    with Program(work.plan, open_device(), streams=2) as program:
        print("race:", find_race(program.schedule))
        program.capture()
        program.array(work.inputs[0])[:] = [[0, 1, 2, 3], [4, 5, 6, 7]]
        program.run()
        print(program.array(work.outputs[0]))
