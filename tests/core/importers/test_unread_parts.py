"""What a file holds beyond the results that were read of it: doubtful lines, other tables and lost rows."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace import HoldpaceError, compare
from holdpace.column_options import ColumnOptions
from holdpace.schema import Run
from tests.core.importers.tool_files import FILES, read
from tests.support import tables

NAMES = ["matmul", "softmax", "layernorm", "gelu", "attention", "rope"]


def verdict(base, head, **hints):
    try:
        return compare(tables.read(base, **hints), tables.read(head, **hints)).verdict
    except HoldpaceError:
        return "refused"


def lined_up(line, at=6, row="{:12} 1.50", header="name         time_ms"):
    rows = [row.format(name) for name in NAMES]
    return "\n".join([header, *rows[:at], line, *rows[at:], ""])


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(["Flash", "total", "Total", "in", "2", "v3:", "a::b", "[8,", "="]), max_size=3),
    st.sampled_from(
        [("time_ms", "1.50", "{}"), ("time", "1.50 ms", "{} ms"), ("n   time_ms", "64  1.50", "1024 {}")]
    ),
    st.sampled_from([("1.50", "3.00"), ("2", "4"), ("1.5", "4"), ("1.50", "FAILED"), ("1.50", "1.56")]),
    st.integers(0, 6),
    st.sampled_from(["", "\n", "Loading the weights\n"]),
)
def test_no_name_hides_a_slowdown(words, layout, values, at, before):
    headings, others, own = layout

    def table(value):
        line = f"{before}{' '.join([*words, 'kernel'])} {own.format(value)}"
        return lined_up(line, at, "{:12} " + others, f"name         {headings}")

    old, new = map(table, values)
    assert verdict(old, old) in ("pass", "refused")
    assert verdict(old, new) != "pass"


@pytest.mark.parametrize("line", ["Flash attention fwd", "\nflash attention fwd", "Host copy in", "topk"])
def test_a_line_that_may_be_a_row_must_not_change(line):
    base, same, slow = (read(lined_up(f"{line} {value}")) for value in ("1.50", "1.51", "3.00"))
    assert [each.benchmark for each in base.results] == NAMES
    held = compare([Run.model_validate_json(base.to_json())], [slow])
    assert (held.verdict, compare([base], [same]).verdict) == ("incomplete", "pass")
    assert any(f'"{line.strip()}"' in note for note in held.notes)
    assert verdict(lined_up(f"# {line.strip()} 1.50"), lined_up(f"# {line.strip()} 3.00")) == "pass"


@pytest.mark.parametrize("at", [3, 6])
@pytest.mark.parametrize(
    "line",
    [
        "Geomean speedup {}",
        "Total wall time {}",
        "Wall time {}",
        "max abs error {}",
        "All benchmarks finished in {}",
        "Compiling the kernel took {}",
        "Peak GPU memory {} GB",
        "Temperature: {}",
        "[rank 0] loss {}",
        "all of them finished in {}",
        "Running {} iterations of each",
    ],
)
def test_a_line_of_a_log_may_change(line, at):
    assert verdict(lined_up(line.format("41.20"), at), lined_up(line.format("55.70"), at)) == "pass"


def test_a_last_row_that_lacks_a_cell_must_not_change():
    base, head = (
        lined_up(f"topk             {value}", row="{:12} 64  1.50", header="name         n   time_ms")
        for value in ("1.50", "3.00")
    )
    assert (verdict(base, base), verdict(base, head)) == ("pass", "incomplete")


@pytest.mark.parametrize(
    "name", ["conv (stride: 2)", "gemm batch = 128", "[8, 4096] softmax", "total latency"]
)
def test_a_name_that_is_worded_a_little_like_a_log_is_read(name):
    assert verdict(lined_up(f"{name} 1.50", 3), lined_up(f"{name} 3.00", 3)) == "fail"


@pytest.mark.parametrize(
    ("line", "expected"), [("Flash attention fwd {} n/a", "incomplete"), ("Peak GPU memory {} GB", "pass")]
)
@pytest.mark.parametrize(("heading", "last"), [("ref_ms", "2.50"), ("status", "ok")])
def test_a_status_at_the_end_neither_hides_a_row_nor_makes_one(line, expected, heading, last):
    table = lined_up(line, row="{:12} 1.50     " + last, header=f"name         time_ms  {heading}")
    assert verdict(table.format("1.50"), table.format("3.00")) == expected


@pytest.mark.parametrize(
    "text",
    [
        lined_up("\nPipeline   Batch   Ours\ndecode     8       {} ms"),
        "Pipeline   Batch   Ours\ndecode     8       {} ms\n\n" + lined_up(""),
        "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n| Stage | Ours |\n|-|-|\n| decode | {} |\n",
        "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\nloading\ntuning...| b | {} |\n| c | 1.5 |\n",
        "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\nloading\n| b |\ntuning\n{} |\n",
        "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\nloading\n| b | {} |done\n",
        "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n| Query | Ours |\n|-|-|\n| find_by_id | {} |\n",
        "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n+---+\n| stage | ours |\n+---+\n| load | {} |\n+---+\n",
        "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n| b |\n{} |\n",
        "kernel | time_ms\n-|-\na | 1.5\nloading\nb | {}\n",
        "| kernel | n | time_ms |\n|-|-|-|\n| a | 8 | 1.5 |\n| b | 8 warning: slow path\n| {} |\n",
        "status | kernel | time_ms\n-|-|-\npassed | a | 1.5\nloading\npassed | b | {}\n",
        "kernel | time_ms\n-|-\nbfs | 1.5\nloading\npr | {}\n",
        lined_up("step: 100 loss {}"),
        lined_up("[100%] peak usage {}"),
        "| kernel | time_ms | calls |\n|-|-|-|\n| a | 1.5 | 8 |\nloading\n| b | {} |\n",
    ],
)
def test_a_row_that_is_in_no_table_that_was_read_must_not_change(text):
    base, head = text.format("12.50"), text.format("25.00")
    assert (verdict(base, base), verdict(base, head)) == ("pass", "incomplete")


@pytest.mark.parametrize("values", [("31", "94"), ("31.5", "94.5"), ("31.55 ± 0.12", "94.55 ± 0.12")])
@pytest.mark.parametrize(
    "other",
    [
        "+---+\n| kernel | time (us) |\n+---+\n| gemm   | {}      |\n+---+\n",
        "+---+\n| kernel | shape | time (us) |\n+---+\n| gemm | [ 128,  128] | {} |\n+---+\n",
        "+---+\n| status | kernel | time (us) |\n+---+\n| passed | gemm | {} |\n+---+\n",
        "| Result | Stage | Ours |\n|-|-|-|\n| passed | load | {} |\n",
        "| Engine | Version | Decode |\n|-|-|-|\n| vllm | 0.6.1 | {} |\n",
        "| GPU | Driver | 4096 |\n|-|-|-|\n| H100 | 550.54 | {} |\n",
    ],
)
def test_a_box_or_a_row_with_a_version_hides_no_slowdown(other, values):
    base, head = map(f"| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n{other}".format, values)
    assert verdict(base, base) in ("pass", "refused")
    assert verdict(base, head) != "pass"


@pytest.mark.parametrize("name", ["SLURM_JOB_ID", "Workflow run ID", "Master port", "Server PID", "RNG seed"])
@pytest.mark.parametrize(
    "other",
    ["| GPU | {} |\n|-|-|\n| H100 | {} |\n", "Done.\n{} | {}\n", "+--+\n| Key | Info |\n| {} | {} |\n"],
)
def test_an_id_may_change(other, name):
    text = "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n" + other
    assert verdict(text.format(name, 1000), text.format(name, 3000)) == "pass"


@pytest.mark.parametrize(("engine", "rates"), [("vLLM", (2400, 800)), ("Torch", (2.9, 2.4))])
def test_a_number_under_the_name_of_an_engine_may_be_its_rate(engine, rates):
    text = f"| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n| GPU | Driver | {engine} |\n|-|-|-|\n"
    assert verdict(*(f"{text}| H100 | 550.54 | {rate} |\n" for rate in rates)) == "incomplete"


def test_a_seed_or_a_pull_request_may_change():
    text = "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n| Key | Info |\n|-|-|\n| seed | {0} |\n| PR | {0} |\n"
    assert verdict(text.format(120), text.format(450)) == "pass"


@pytest.mark.parametrize(
    "other",
    [
        "+------+\n|   0  NVIDIA H100  On | 0000:{}:00.0 Off |   0 |\n+------+\n",
        "| GPU | Driver | Torch |\n|-|-|-|\n| H100 | 550.54 | 2.{}.1 |\n",
        "| GPU | NVIDIA driver | CUDA version |\n|-|-|-|\n| H100 | 5{0}0.54 | 12.{0} |\n",
    ],
)
def test_the_state_of_the_machine_may_change(other):
    text = "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n" + other
    assert verdict(text.format(4), text.format(9)) == "pass"


def test_the_newest_run_of_the_base_says_which_numbers_count():
    old, ruled_out = (read(lined_up(f"{mark}GPU temperature 41.20")) for mark in ("", "# "))
    assert [compare(base, [ruled_out]).verdict for base in ([old], [old, ruled_out])] == [
        "incomplete",
        "pass",
    ]


def test_a_batched_row_that_stops_after_a_bar_is_refused():
    text = FILES["llama-batched-bench.md"].rstrip()
    assert verdict(text[:-1].rpartition("|")[0] + "|", text, name="m") == "refused"


def test_a_doubtful_line_among_several_commits_is_refused():
    rows = "".join(f"{name:12} {commit}  1.50\n" for commit in ("aaaaaaa", "bbbbbbb") for name in NAMES)
    with pytest.raises(HoldpaceError, match="line 14: if it is a row"):
        read(f"name         commit   time_ms\n{rows}Flash attention bbbbbbb 3.00\n")


@pytest.mark.parametrize("headings", ["Stage | Ours", "Stage | 128"])
def test_a_table_that_was_left_out_must_not_change(headings):
    text = "| kernel | time_ms |\n|-|-|\n| a | 1.5 |\n\n"
    text += f"| {headings} |\n|-|-|\n| load | 120 |\n| sort | {{}} |\n"
    base, head = text.format(450), text.format(900)
    assert (verdict(base, base), verdict(base, head)) == ("pass", "incomplete")
    assert verdict(base, head, columns=ColumnOptions(ignore_columns=[headings.split()[-1]])) == "pass"
    assert verdict(base, head, columns=ColumnOptions(name_column="kernel")) == "incomplete"
    assert read(base).digest() == read(head).digest()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("kernel,time_ms\n", "{},{}\n"),
        ("kernel,time_ms,tokens/s\n", "{},{},20.50\n"),
        ("| kernel | time_ms |\n|--|--|\n", "| {} | {} |\n"),
        ("kernel  time_ms\n", "{:6}  {}\n"),
    ],
)
def test_a_base_that_stops_within_a_row_lets_no_lost_row_pass_as_new(header, row):
    start = header + row.format("a", "1.50") + row.format("b", "2.25")
    third = row.format("conv", "13.75")
    head = start + third + row.format("d", "9.00")
    for end in range(1, len(third) - 1):
        assert verdict(start + third[:end], head) != "pass", third[:end]
    assert verdict(start + third, head) == verdict(start + third.rstrip(), head) == "pass"


def test_a_whole_run_of_the_base_makes_up_for_a_cut_one():
    cut, whole, head = (
        read(f"kernel,time_ms\na,1.5\n{rest}") for rest in ("b,", "b,2.5\n", "b,2.5\nc,1.5\n")
    )
    assert "cut short" in compare([cut], [head]).reason
    assert compare([cut, whole], [head]).verdict == "pass"


GO = "goos: linux\n" + "".join(f"Benchmark{name}-8 100 12.5 ns/op\n" for name in "ABC") + "PASS\n"
LLAMA = (
    "| model | test | t/s |\n|--|--|--|\n"
    + "".join(f"| m | pp{size} | 12.50 ± 0.10 |\n" for size in (8, 16))
    + "\nbuild: 9515c613 (6097)\n"
)
NCCL = (
    "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 2 minBytes 8\n"
    "#  size  count  type  redop  root  time  algbw  busbw  #wrong\n"
    + "".join(f"  {size}  2  float  sum  -1  12.5  1.0  1.5  0\n" for size in (8, 16))
    + "# Out of bounds values : 0 OK\n"
)


@pytest.mark.parametrize(
    "whole", [GO, LLAMA, NCCL, FILES["vllm-text.txt"]], ids=["go", "llama", "nccl", "vllm"]
)
def test_a_base_without_its_closing_line_lets_no_lost_row_pass_as_new(whole):
    lines, held = whole.splitlines(keepends=True), 0
    for end in range(1, len(lines)):
        try:
            comparison = compare([read("".join(lines[:end]))], [read(whole)])
        except HoldpaceError:
            continue
        held += "cut short" in comparison.summary
        assert comparison.verdict != "pass" or all(row.base for row in comparison.rows if row.gated), end
    assert held


def as_events(text):
    events = ({"Action": "output", "Package": "x", "Output": each} for each in text.splitlines(keepends=True))
    return "".join(f"{json.dumps(event)}\n" for event in events)


GO_FAILS = "goos: linux\npkg: z\n--- FAIL: BenchmarkZ\nFAIL\nFAIL z 0.1s\n"


@pytest.mark.parametrize(
    ("whole", "lost", "around"),
    [
        (GO, 2, as_events),
        (GO, 2, lambda text: text + GO.replace("Benchmark", "BenchmarkOther")),
        (GO, 2, lambda text: GO_FAILS + text),
        (GO.replace("goos: linux", "failed to load the tuning cache"), 2, str),
        (GO.replace("BenchmarkA-8 100 12.5 ns/op", "--- FAIL: BenchmarkA").replace("PASS", "FAIL x"), 2, str),
        (NCCL, 2, lambda text: text + NCCL.replace("all_reduce", "all_gather")),
        (LLAMA, 3, lambda text: text + LLAMA.replace("| m |", "| other |")),
    ],
)
def test_each_launch_of_a_log_needs_its_own_closing_line(whole, lost, around):
    head = read(around(whole))
    cut = read(around("".join(whole.splitlines(keepends=True)[:-lost])))
    assert compare([head], [head]).verdict == "pass"
    assert "cut short" in compare([cut], [head]).reason


def test_results_that_were_picked_out_of_both_logs_may_add_a_case():
    lines = GO.splitlines(keepends=True)[1:]
    assert verdict("".join(lines[:1]), "".join(lines[:-1])) == "pass"


@pytest.mark.parametrize("whole", [GO, NCCL], ids=["go", "nccl"])
def test_logs_that_both_have_their_start_and_lack_their_end_do_not_pass(whole):
    shorter, short = (read("".join(whole.splitlines(keepends=True)[:-lost])) for lost in (2, 1))
    assert [compare([base], [short]).verdict for base in (shorter, short)] == ["incomplete"] * 2
    assert compare([short, read(whole)], [short]).verdict == "pass"


@pytest.mark.parametrize("file", [each for each in FILES if not each.endswith(".json")])
def test_a_base_that_only_ends_early_is_not_fixed(file):
    text, whole = FILES[file], read(FILES[file])
    for cut in (text[: found.end()] for found in re.finditer("\n", text)):
        with suppress(HoldpaceError):
            base = read(cut)
            fixed = compare([base], [whole])
            assert fixed.verdict != "pass" or all(row.outcome != "fixed" for row in fixed.rows), cut
            if not any(each.failed for each in whole.results) and any(each.failed for each in base.results):
                assert compare([base], [base]).verdict != "pass", cut


def test_a_report_whose_rows_pandas_left_out_does_not_pass():
    text = "add:\n     size     Triton\n0   128.0  10.512345\n..    ...        ...\n99  512.0  {}\n"
    base, slow = text.format("20.512345"), text.format("10.512345")
    assert (verdict(base, base, better="higher"), verdict(base, slow, better="higher")) == (
        "incomplete",
        "fail",
    )
