"""What other versions and options of the tools print, and logs that hold several launches."""

import json

import pytest

from holdpace import HoldpaceError
from tests.core.importers.tool_files import FILES, headlines, near, read

RATE, TIME = ("inferences/s", "higher"), ("s", "lower")
DRIVER = "[ MIGraphX Version: 2.12.0 ]"
THROWN = "terminate called after throwing an instance of '{}'\n  what():  no such operator\n"
TENSORRT = "&&&& {0} TensorRT.trtexec # trtexec --onnx={1}\n"
LLAMA = "| model | test | t/s |\n| --- | --: | --: |\n| tiny | tg8 | {} ± 0.1 |\n"


def trtexec(options, body):
    return TENSORRT.format("RUNNING", options) + body + TENSORRT.format("PASSED", options)


def lines(*documents):
    return "\n".join(map(json.dumps, documents))


def llama(**fields):
    return {"model_type": "tiny", "n_prompt": 0, "n_gen": 8} | fields


def hyperfine(name, *runs):
    measurements = [
        {"time_wall_clock": {"value": time, "unit": "second"}, "exit_code": code} for time, code in runs
    ]
    return {"command": "./work", "name": name, "measurements": measurements}


CASES = {
    "migraphx: an old version fails between two results": (
        "Reading: a.onnx\nRate: 5/sec\nReading: b.onnx\n"
        + THROWN.format("migraphx::version_1::exception")
        + "Reading: c.onnx\nRate: 7/sec\n",
        {"m model=a.onnx": (*RATE, 5), "m model=b.onnx": "crash", "m model=c.onnx": (*RATE, 7)},
    ),
    "migraphx: two models with one file name": (
        "".join(f"Running {DRIVER}: driver perf {at}/model.onnx\nRate: {at}/sec\n" for at in (1, 2)),
        {"m batch=1 path=1/model.onnx": (*RATE, 1), "m batch=1 path=2/model.onnx": (*RATE, 2)},
    ),
    "migraphx: the end of a log names the command": (
        f"Batch size: 4\nRate: 5 inferences/sec\n{DRIVER} Complete(1.5s): driver perf a.onnx --fp16\n",
        {"m batch=4 fp16=true": (*RATE, 5)},
    ),
    "migraphx: one of two launches of a case fails": (
        f"Running {DRIVER}: driver perf a.onnx --batch 4\n".join(
            ["", "Batch size: 4\nRate: 5/sec\n", "Killed"]
        ),
        {"m batch=4": "crash"},
    ),
    "runvx: a graph that does not verify": (
        "runvx 1.0.0\nERROR: vxVerifyGraph failed\nrunvx 1.0.0\ncsv,OVERALL, PASS, 9, , 2, 2 (median 2.0)\n",
        {"m": "crash", "m occurrence=2": (*TIME, 0.002)},
    ),
    "onnxruntime: a failure keeps its place": (
        THROWN.format("Ort::Exception") + "Run failed:no device\nAverage inference time cost: 2 ms\n",
        {"m": "crash", "m occurrence=2": "crash", "m occurrence=3": (*TIME, 0.002)},
    ),
    "trtexec: version 6": (
        trtexec(
            "a.onnx",
            "".join(
                f"[I] Average over 10 runs is {time} ms (host walltime is 9 ms, 99% percentile time is 8).\n"
                for time in (1, 2)
            ),
        ),
        {"m": (*TIME, 0.0015)},
    ),
    "trtexec: two devices": (
        "".join(trtexec(f"a.onnx --device={at}", f"[I] Throughput: {at + 1} qps\n") for at in (0, 1)),
        {"m device=0": ("queries/s", "higher", 1), "m device=1": ("queries/s", "higher", 2)},
    ),
    "llama-bench: two builds, and another tool's table": (
        LLAMA.format(5)
        + "build: aaa (1)\n| PP | S t/s |\n|--|--|\n| 1 | 2 |\n"
        + LLAMA.format(6)
        + "build: bbb (2)",
        {
            "tiny build_commit=aaa test=tg8": ("tokens/s", "higher", 5),
            "tiny build_commit=bbb test=tg8": ("tokens/s", "higher", 6),
        },
    ),
    "llama-bench: no device is not any device": (
        lines(llama(devices="none", avg_ts=1), llama(devices="auto", avg_ts=9)),
        {
            "tiny devices=none n_gen=8 n_prompt=0": ("tokens/s", "higher", 1),
            "tiny devices=auto n_gen=8 n_prompt=0": ("tokens/s", "higher", 9),
        },
    ),
    "vllm: a sweep": (
        lines(
            *({"model_id": "a", "duration": 1.5, "output_throughput": n, "max_num_seqs": n} for n in (1, 8))
        ),
        {"m max_num_seqs=1": ("tokens/s", "higher", 1), "m max_num_seqs=8": ("tokens/s", "higher", 8)},
    ),
    "google benchmark: a counter with the name of a field": (
        '{"benchmarks": [{"name": "B", "threads": 1, "real_time": 2, "cpu_time": 2, "threads": 4.0}]}',
        {"B": (*TIME, 2e-9)},
    ),
    "hyperfine: version 2": (
        lines({"results": [hyperfine("good", (1.0, 0), (2.0, 0)), hyperfine("bad", (1.0, 0), (0.1, 3))]}),
        {"good": (*TIME, 1, 2), "bad": "crash"},
    ),
    "go: without the last lines": (
        "goos: linux\npkg: a\nBenchmarkA-2 \t 10 \t 5 ns/op\n",
        {"BenchmarkA-2 pkg=a": ("s/op", "lower", 5e-9)},
    ),
    "go: packages that only their last lines name": (
        "BenchmarkA 1 5 ns/op\nPASS\nok  a 1.0s\nBenchmarkA 1 7 ns/op\nPASS\nok  b 1.0s\n",
        {"BenchmarkA pkg=a": ("s/op", "lower", 5e-9), "BenchmarkA pkg=b": ("s/op", "lower", 7e-9)},
    ),
    "llama-bench: the device fails": (
        LLAMA.format(5) + "CUDA error: out of memory\n",
        {"tiny test=tg8": ("tokens/s", "higher", 5), "llama-bench": "out_of_memory"},
    ),
    "llama-bench: saved by a spreadsheet": (
        'Model Type;N Batch;N Prompt;N Gen;Avg Ts\n"tiny";2.048;4.096;0;5,5\n',
        {"tiny n_batch=2048 n_gen=0 n_prompt=4096": ("tokens/s", "higher", 5.5)},
    ),
    "github-action-benchmark: a unit in capitals": (
        '[{"name": "a", "unit": "NS", "value": 2}]',
        {"a": (*TIME, 2e-9)},
    ),
    "jmh: its CSV is a table": (
        "Benchmark,Mode,Samples,Score,Score Error (99.9%),Unit\na,thrpt,5,12.5,NaN,ops/s\n",
        {"a mode=thrpt": ("ops/s", "higher", 12.5)},
    ),
    "libtest: other units": (
        "running 2 tests\ntest up ... bench: 1911 MS/s (+/- 4)\n"
        "test mov\t... bench:\t15 cycles/iter (+/- 1)\n",
        {"up": ("MS/s", "higher", 1911), "mov": ("cycles/iter", "lower", 15)},
    ),
    "criterion: cycles": (
        "fib  time:   [1.5 cycles 2.5 cycles 3.5 cycles]\n  thrpt:  [0.3 cpb 0.2 cpb 0.1 cpb]\n",
        {"fib": ("cycles", "lower", 2.5)},
    ),
    "criterion: progress overtakes a result": (
        "Benchmarking a: Warming up for 3 s\nBenchmarking b: Warming up for 3 s\n"
        "a\n  time:   [1.0  s 1.0  s 1.0  s]\nb\n  time:   [2.0 s 2.0 s 2.0 s]\n",
        {"a": (*TIME, 1), "b": (*TIME, 2)},
    ),
    "bencher: version 1": (
        lines(
            {"a": [{"parameters": {"n": n}, "measures": {"latency": {"p99": 9, "value": n}}} for n in (1, 2)]}
        ),
        {"a n=1": (*TIME, 1e-9), "a n=2": (*TIME, 2e-9)},
    ),
    "a run in another letter case": (
        '{"Results": [{"Benchmark": "A", "Params": {"N": "OK"}, "STATUS": "OK", "Metrics": '
        '[{"Name": "T", "Unit": "s", "Better": "Lower", "Samples": [1]}]}, '
        '{"benchmark": "B", "status": "Crash"}]}',
        {"A N=OK": (*TIME, 1), "B": "crash"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_another_form_of_a_tools_output(case):
    text, expected = CASES[case]
    assert headlines(read(text)) == {
        label: each if isinstance(each, str) else (*each[:2], *map(near, each[2:]))
        for label, each in expected.items()
    }


def test_go_events_read_as_what_they_wrap():
    text = FILES["go-bench.txt"]
    events = ({"Action": "output", "Output": text[at : at + 7]} for at in range(0, len(text), 7))
    assert read(lines({"Action": "start"}, *events)) == read(text)


def test_a_unit_that_settles_no_direction_is_asked_about():
    with pytest.raises(HoldpaceError, match="give --better"):
        read("test a ... bench: 5 points (+/- 1)")


def test_google_benchmarks_csv_is_not_taken_for_a_plain_table():
    with pytest.raises(HoldpaceError, match="--benchmark_format=json"):
        read("name,real_time,time_unit,error_occurred\nB_stddev,0.5,us,\n")


def test_a_key_in_two_spellings_is_refused():
    with pytest.raises(HoldpaceError, match="Status: unknown key"):
        read('{"results": [{"benchmark": "a", "status": "skipped", "Status": "crash"}]}')
