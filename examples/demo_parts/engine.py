"""The host side of a toy inference server. `python engine.py NAME BATCH` measures one of its steps."""

import heapq
import json
import random
import sys
import time
import tracemalloc
from collections.abc import Callable

PAGES = 4096
LENGTH = 400
_random = random.Random(0)
_WORDS = [f"word{number}" for number in range(2000)]
_VOCABULARY = {word: number for number, word in enumerate(_WORDS)}
_PROMPT = " ".join(_random.choices(_WORDS, k=400))
_LOGITS = [_random.random() for _ in range(32_000)]


def tokenize(batch: int) -> object:
    prompts = ([_VOCABULARY[word] for word in _PROMPT.split()] for _ in range(batch))
    return [tokens + [0] * (LENGTH - len(tokens)) for tokens in prompts]


def sample(batch: int) -> object:
    return [heapq.nlargest(20, _LOGITS) for _ in range(batch)]


def page_cache(batch: int) -> object:
    free = list(range(PAGES))
    if 128 * batch > len(free):
        raise MemoryError(f"a batch of {batch} needs {128 * batch} pages, and there are {PAGES}")
    return [[free.pop() for _ in range(128)] for _ in range(batch)]


def stream(batch: int) -> object:
    return [json.dumps({"token": word}) for _ in range(batch) for word in _WORDS[:40]]


def rate_of(step: Callable[[int], object], batch: int) -> float:
    """Requests a second, from the CPU time of the fastest call: other programs disturb that least."""
    fastest, end = float("inf"), time.process_time() + 0.2
    while time.process_time() < end:
        started = time.process_time()
        step(batch)
        fastest = min(fastest, time.process_time() - started)
    return batch / fastest


def memory_of(step: Callable[[int], object], batch: int) -> float:
    """The peak memory of one call, in KiB."""
    tracemalloc.start()
    step(batch)
    return tracemalloc.get_traced_memory()[1] / 1024


if __name__ == "__main__":
    name, batch = sys.argv[1], int(sys.argv[2])
    step = globals()[name.replace("-", "_")]
    metrics = [{"name": "rate", "unit": "requests/s", "better": "higher", "samples": [rate_of(step, batch)]}]
    if step is tokenize:
        metrics.append(
            {"name": "memory", "unit": "KiB", "better": "lower", "samples": [memory_of(step, batch)]}
        )
    print(json.dumps({"results": [{"benchmark": name, "metrics": metrics}]}))
