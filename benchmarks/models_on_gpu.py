"""Time the executor beside plain PyTorch: ResNet-50 with streamed inputs, and TinyLlama's decoding."""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from holdpace_runners.checking.case_check import check_case
from holdpace_runners.devices.base import Device
from holdpace_runners.engines import pytorch
from holdpace_runners.models import decoder, resnet
from holdpace_runners.models.torch_model import to_array, to_tensor
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.loader import load_suite
from holdpace_runners.workload.base import Arrays
from holdpace_runners.workload.lanes import Lanes
from holdpace_runners.workload.tolerance import TOLERANCES, worst_deviation
from side_by_side import device_from_arguments, meets, take_turns, timed

GPU = torch.device("cuda")


def graph_case(device: Device, model: str, params: str) -> SuiteCase:
    """Load one built-in model's case, in fp16 and graph mode."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "holdpace.toml")
        file.write_text(
            f'[[benchmark]]\nname = "{model}"\nmodel = "{model}"\n'
            f'params = {{ dtype = "fp16", mode = "graph", {params} }}'
        )
        return load_suite(file, device.info.kind).cases[0]


def streamed_resnet(device: Device, batch: int, iterations: int, target: float) -> bool:
    """Time ResNet-50 on 1 to 4 streams, and return whether overlapping reaches `target` times PyTorch."""
    case = graph_case(device, "resnet50", f"batch = {batch}")
    model = resnet.build(case, GPU)
    workload = pytorch.torch_workload(model, case, device)

    # The baseline runs the same module on the same pinned input.
    host = to_tensor(workload.fresh_inputs(np.random.default_rng(0))[0]).pin_memory()
    images, graph = host.to(GPU), torch.cuda.CUDAGraph()
    with torch.inference_mode(), torch.cuda.graph(graph):
        logits = model.module(images)

    def serial_copies() -> None:
        for _ in range(iterations):
            images.copy_(host)
            graph.replay()
            logits.cpu()

    with ExitStack() as scope:
        timers = {"torch graph, serial copies": timed(serial_copies)}
        for count in (1, 2, 3, 4):
            lanes = Lanes(workload, device, count, scope)
            lanes.start(graph=True)
            check_case(lanes, case)
            timers[f"holdpace, streams = {count}"] = timed(partial(lanes.time_block, iterations))
        times = take_turns(timers, rounds=5)
    baseline, _, *overlapped = times.values()
    print(f"\nResNet-50 fp16, batch {batch}")
    for name, seconds in times.items():
        print(f"  {name:28}{batch * iterations / seconds:10,.0f} images/s {baseline / seconds:6.2f}x")
    return meets("best of two or more streams", baseline / min(overlapped), at_least=target)


def decoding(device: Device) -> bool:
    """Time TinyLlama's decoding beside `generate`, and return whether it is right and fast enough."""
    case, steps = graph_case(device, "tinyllama", 'phase = "decode", sequence = 32'), decoder.DECODE_ROOM
    model = decoder.build(case, GPU)
    assert isinstance(model, decoder.Decode)
    workload, start = pytorch.torch_workload(model, case, device), model.prompt.shape[1]
    transformer: Any = model.module.get_submodule("model")
    generate = partial(transformer.generate, model.prompt, do_sample=False)
    eager = generate(
        max_new_tokens=steps + 1, eos_token_id=None, output_logits=True, return_dict_in_generate=True
    )
    tokens = eager.sequences[0, start:].tolist()

    with ExitStack() as scope:
        lanes = Lanes(workload, device, 1, scope)
        lanes.start(graph=True)
        [program] = lanes.programs
        (token, position), logits = map(program.array, workload.inputs), program.array(workload.outputs[0])

        def decode(follow_eager: bool) -> Arrays:
            """Generate tokens, each chosen on the host from the logits, and return the logits."""
            chosen, seen = tokens[0], []
            for step in range(steps):
                token[...], position[...] = tokens[step] if follow_eager else chosen, start + step
                program.run()
                seen.append(logits.astype(np.float32))
                chosen = int(seen[-1].argmax())
            return seen

        # Both get generate's tokens: one near tie would send two correct decoders down different texts.
        ours, theirs = decode(follow_eager=True), [to_array(step) for step in eager.logits[1:]]
        timers = {
            "prefill": timed(lambda: generate(max_new_tokens=1).cpu()),
            "generate": timed(lambda: generate(max_new_tokens=steps + 1, eos_token_id=None).cpu()),
            "holdpace": timed(partial(decode, follow_eager=False)),
        }
        times = take_turns(timers, rounds=3)
    eager_seconds = times["generate"] - times["prefill"]
    agreeing = sum(1 for a, b in zip(ours, theirs, strict=True) if a.argmax() == b.argmax())
    print(f"\nTinyLlama fp16, {steps} tokens after a prompt of {start}; {agreeing} have the same best token")
    print(f"  {'eager generate':28}{steps / eager_seconds:10,.1f} tokens/s")
    print(f"  {'holdpace, graph':28}{steps / times['holdpace']:10,.1f} tokens/s")
    control = worst_deviation(ours[1:], theirs[:-1]).error
    print(f"  as a control, the logits of neighbouring steps differ by {control:.3g}")
    matching = meets(
        "largest error of a logit", worst_deviation(ours, theirs).error, at_most=TOLERANCES["fp16"]
    )
    return meets("times eager generate", eager_seconds / times["holdpace"], at_least=6) and matching


def main() -> int:
    device = device_from_arguments(__doc__)
    torch.backends.cudnn.allow_tf32 = False
    results = [streamed_resnet(device, 1, 600, 1.7), streamed_resnet(device, 64, 96, 1.12), decoding(device)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
