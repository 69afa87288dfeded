"""The suite's `from`."""

import json

import pytest

from holdpace import HoldpaceError, Run, compare
from holdpace.limits import Limits
from holdpace.run_json import parse_run
from holdpace_runners.measuring.samplers.cut_output import complete_parts
from holdpace_runners.measuring.sweep import Sweep
from tests.support.cases import cases_of
from tests.support.commands import commit, holdpace
from tests.support.suites import shell

COUNT = "echo >> count; n=$(wc -l < count); "


def suite(form, keys=""):
    return f"[[benchmark]]\nname = 'c'\ncommand = ['sh', 'work.sh']\nfrom = '{form}'\n{keys}"


def measured(folder, form, script, keys=""):
    (folder / "work.sh").write_text(script)
    [result] = Sweep(cases_of(folder, suite(form, keys))).measure()
    return result


def go(**times):
    return "".join(f"echo Benchmark{name} 100 {time} ns/op\n" for name, time in times.items())


def test_each_run_is_a_sample_read_from_the_middle_of_a_long_output(tmp_path):
    padding = "yes $(printf '%0999d' 0) | head -n 1200; "
    script = f'{COUNT}{padding}echo "Rate: ${{n}}0 inferences/sec" >&2; echo Total time: 2ms; {padding}'
    result = measured(tmp_path, "migraphx-perf", script)
    assert [(each.name, each.gated, each.samples) for each in result.metrics] == [
        ("rate", True, [10, 20, 30]),
        ("total_time", False, [0.002] * 3),
    ]


TRACEBACK = "printf 'Traceback (most recent call last):\\n  File \"a.py\", line 1\\nValueError: no\\n'\n"


def test_a_logged_crash_renames_no_metric_and_hides_no_figure(tmp_path):
    def run(before, rate):
        return Run(results=[measured(tmp_path, "migraphx-perf", f"{before}echo Rate: {rate} inferences/sec")])

    clean, crashed = run("", 100), run(TRACEBACK, 100)
    assert [each.name for each in crashed.results[0].metrics] == ["rate"]
    assert [compare(*sides).verdict for sides in [(clean, crashed), (crashed, clean)]] == ["fail", "pass"]
    assert [compare(crashed, run(TRACEBACK, rate)).verdict for rate in (100, 50)] == ["pass", "fail"]


def test_a_line_that_may_be_a_row_must_not_change(tmp_path):
    def run(value):
        table = f"name       time_ms\\na          1.50\\nb          1.50\\nFlash attention {value}\\n"
        return Run(results=[measured(tmp_path, "text", f"printf '{table}'")])

    base = run("1.50")
    assert [compare(base, head).verdict for head in (base, run("3.00"))] == ["pass", "incomplete"]


def test_a_benchmark_that_is_measured_on_neither_side_is_no_pass(tmp_path):
    run = Run(results=[measured(tmp_path, "csv", "printf 'kernel,time_s\\na,0\\nb,0.125\\n'")])
    assert "could not be measured on either side" in compare(run, run).reason


def test_only_the_json_that_a_command_appends_is_its_sample(tmp_path):
    report = '{"model_id": "c", "output_throughput": %s}'
    (tmp_path / "out.json").write_text(report % 900)
    script = f"{COUNT}printf '\\n{report}' $n >> out.json"
    [metric] = measured(tmp_path, "vllm-json", script, "file = 'out.json'").metrics
    assert metric.samples == [1, 2, 3]


@pytest.mark.parametrize("header", ["", "name,time_s\\n"])
def test_only_the_rows_that_a_command_appends_are_its_sample(tmp_path, header):
    (tmp_path / "out.csv").write_text("name,time_s\nc,900\n")
    script = f"{COUNT}printf '{header}c,%s\\n' $n >> out.csv"
    [metric] = measured(tmp_path, "csv", script, "file = 'out.csv'").metrics
    assert metric.samples == [1, 2, 3]


@pytest.mark.parametrize(
    ("form", "left", "row"),
    [
        ("go-bench", "BenchmarkA 100 900 s/op\n", "BenchmarkA 100 $n s/op"),
        ("markdown", "| name | time_s |\n|---|---|\n| c | 900 |\n", "| c | $n |"),
        ("csv", "# card: h100\nname,time_s\nc,900\n", "c,$n"),
    ],
)
def test_of_a_file_that_was_left_only_its_whole_header_is_kept(tmp_path, form, left, row):
    (tmp_path / "out").write_text(left)
    [metric] = measured(tmp_path, form, f'{COUNT}echo "{row}" >> out', "file = 'out'").metrics
    assert metric.samples == [1, 2, 3]


@pytest.mark.parametrize(
    ("left", "script"), [("took 10\n", "echo took 100 >> out"), ("took 10", "printf 'took 100' > out")]
)
def test_a_pattern_finds_no_figure_that_was_left(tmp_path, left, script):
    (tmp_path / "out").write_text(left)
    keys = "file = 'out'\nmetrics.cost = { regex = 'took (.+)', unit = 's' }"
    [result] = Sweep(cases_of(tmp_path, shell("c", script, keys))).measure()
    assert result.metrics[0].samples == [100] * 3


def test_a_printed_time_keeps_its_rounding_and_its_error(tmp_path):
    result = measured(tmp_path, "csv", "printf 'kernel,time_s,max_err\\na,0.002,0.5\\nb,0.125,0.5'")
    assert {each.name: each.rounding for each in result.metrics} == {
        "a: time": 0.5,
        "a: max_err": None,
        "b: time": None,
        "b: max_err": None,
    }


def test_what_a_tool_repeats_within_a_run_is_iterations(tmp_path):
    report = {"results": [{"command": "x", "mean": 2, "times": [1, 2, 3]}]}
    [metric] = measured(tmp_path, "hyperfine-json", f"echo '{json.dumps(report)}'").metrics
    assert (metric.name, metric.samples, metric.iterations) == ("x: wall_time", [2] * 3, [[1, 2, 3]] * 3)


@pytest.mark.parametrize(
    ("head", "verdict"),
    [
        (go(A=10, B=20, C=5), "pass"),
        (go(A=10, B=30), "fail"),
        (go(A=10), "incomplete"),
        (go(A=10) + "echo --- SKIP: BenchmarkB", "incomplete"),
        (go(A=10) + "echo --- FAIL: BenchmarkB", "fail"),
        (go(A=10) + COUNT + "[ $n = 2 ] || " + go(B=20), "incomplete"),
    ],
)
def test_each_of_several_benchmarks_is_gated(tmp_path, head, verdict):
    runs = [Run(results=[measured(tmp_path, "go-bench", script)]) for script in (go(A=10, B=20), head)]
    assert compare(*runs).verdict == verdict


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("echo hello", "setup_error", "the command's output: no go-bench results found"),
        ("echo CUDA out of memory", "out_of_memory", "CUDA out of memory"),
        (go(A=1) + "exit 3", "crash", "exit status 3"),
        ("echo --- SKIP: BenchmarkA", "skipped", "skipped"),
    ],
)
def test_output_without_a_usable_result_is_a_status(tmp_path, script, status, message):
    result = measured(tmp_path, "go-bench", script)
    assert (result.status, message in result.message, result.metrics) == (status, True, [])


FAIL_B = "echo --- FAIL: BenchmarkB\n"
CRASH = "printf 'BenchmarkC 100 3'; kill -s SEGV $$"


@pytest.mark.parametrize(
    ("base", "head", "verdict", "outcomes"),
    [
        (go(A=1, B=2), go(A=2) + FAIL_B, "fail", {"A: time": "regressed", "B: time": "broken"}),
        (go(A=1) + FAIL_B, go(A=2) + FAIL_B, "fail", {"A: time": "regressed", "B": "still_broken"}),
        (go(A=1) + FAIL_B, go(A=1) + FAIL_B, "pass", {"A: time": "unchanged", "B": "still_broken"}),
        (go(A=1) + FAIL_B, go(A=1, B=2), "pass", {"A: time": "unchanged", "B: time": "new"}),
        (go(A=1, C=1), go(A=1, C=1) + FAIL_B, "fail", {"A: time": "unchanged", "B": "broken"}),
        ("exit 1", go(A=1) + FAIL_B, "incomplete", {"B": "incomparable"}),
        (go(A=1) + COUNT + "[ $n = 2 ] || " + go(B=2), go(A=1, B=9), "incomplete", {"B: time": "new"}),
        (
            go(A=1, B=2, C=3),
            go(A=1, B=4) + CRASH,
            "fail",
            {"A: time": "unchanged", "B: time": "regressed", "C: time": "missing", "exit status": "broken"},
        ),
        (
            go(A=1, B=2, D=3) + CRASH,
            go(A=1, B=2) + CRASH,
            "incomplete",
            {"D: time": "missing", "exit status": "still_broken"},
        ),
    ],
)
def test_a_benchmark_that_fails_hides_no_other(tmp_path, base, head, verdict, outcomes):
    comparison = compare(*(Run(results=[measured(tmp_path, "go-bench", script)]) for script in (base, head)))
    found = {str(row.metric).removeprefix("Benchmark"): row.outcome for row in comparison.rows}
    assert (comparison.verdict, {name: found[name] for name in outcomes}) == (verdict, outcomes)


def test_json_that_breaks_off_anywhere_keeps_its_whole_benchmarks():
    rows = [{"name": f'a"}}]/{n}', "real_time": 1.5, "list": [{"x": 1}]} for n in range(3)]
    text = json.dumps({"context": {"caches": [{"level": 1}]}, "benchmarks": rows}, indent=1)
    kept = []
    for length in range(text.index('"benchmarks"'), len(text)):
        kept.append(json.loads(complete_parts(text[:length])[-1]).get("benchmarks", []))
        assert kept[-1] == rows[: len(kept[-1])]
    assert {len(each) for each in kept} == {0, 1, 2, 3}


def test_thousands_of_benchmarks_keep_their_names_and_fit_the_limits_though_the_command_crashes(tmp_path):
    rows = [{"name": f"Gemm/{n}", "real_time": n + 1, "cpu_time": 1} for n in range(2001)]
    (tmp_path / "all.json").write_text(json.dumps({"context": {}, "benchmarks": rows}, indent=1)[:-30])
    script = "cp all.json out.json; echo 'CUDA error: an illegal memory access was encountered'; exit 134"
    result = measured(tmp_path, "google-benchmark-json", script, "file = 'out.json'\nsamples = 1")
    [stored] = parse_run(json.loads(Run(results=[result]).to_json()), Run, Limits()).results
    assert [metric.name for metric in stored.metrics] == [f"Gemm/{n}: real_time" for n in range(2000)]
    assert [(each.name, each.status) for each in stored.failures] == [("exit status", "kernel_error")]
    assert "illegal memory access" in stored.log


def test_a_file_is_read_only_if_this_run_wrote_it(tmp_path):
    keys = "file = 'out-{size}.json'\nbetter = 'higher'\nparams = { size = 2 }"
    script = """echo '[{"name": "score", "unit": "points", "value": 7}]' > out-2.json"""
    [metric] = measured(tmp_path, "gab-custom-json", script, keys).metrics
    assert (metric.better, metric.samples) == ("higher", [7, 7, 7])
    assert "did not write this file" in measured(tmp_path, "gab-custom-json", "true", keys).message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (suite("go-bnch"), "from: unknown format, did you mean 'go-bench'"),
        (suite("go-bench").replace("from =", "file ="), "file goes only with from"),
        ("[[benchmark]]\nname = 'm'\nmodel = 'gelu'\nfrom = 'go-bench'", "from goes only with command"),
    ],
)
def test_a_mistake_in_the_suite_is_named(tmp_path, text, message):
    with pytest.raises(HoldpaceError, match=message):
        cases_of(tmp_path, text)


def test_bisect_follows_one_benchmark_of_several_in_pairs(tmp_path):
    commits = [
        commit(tmp_path / "code", {"holdpace.toml": suite("go-bench"), "work.sh": go(A=a, B=b)})
        for a, b in [(10, 20), (5, 20), (5, 40), (5, 40)]
    ]
    arguments = ["bisect", commits[0], commits[-1], "--device", "cpu", "--format", "json"]
    found = json.loads(holdpace(*arguments, cwd=tmp_path / "code").stdout)
    assert (found["culprits"], found["target"]["metric"]) == ([commits[2]], "BenchmarkB: time")


def test_the_metrics_that_are_not_kept_are_named(tmp_path):
    script = "echo BenchmarkA 1 5 ns/op 8 B/op; echo BenchmarkB 1 5 ns/op 8 B/op 2 allocs/op"
    result = measured(tmp_path, "go-bench", script, "samples = 1")
    assert result.omitted_metrics == ["wall_time", "*: memory", "BenchmarkB: allocations"]
