"""Which of a table's columns decide the verdict, and how the user says so."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import holdpace
from holdpace.column_options import ColumnOptions, DoubtfulColumnsError
from holdpace.errors import HoldpaceError
from tests.support.tables import compare, read, values


def verdict(base, head, **hints):
    return holdpace.compare(read(base, **hints), read(head, **hints)).verdict


def metrics(content, **hints):
    return read(content, **hints)[0].results[0].metrics


COSTS = ["torch_ms", "ours (us)", "index_ms", "run (ms)", "ms_per_batch", "max_autotune_ms", "first_token_s"]
RATES = ["cuBLAS (TFLOPS)", "prompt_tokens_per_s", "gen_tok_s", "bandwidth_GB_s", "fps"]


@settings(max_examples=20)
@given(st.lists(st.sampled_from(COSTS + RATES), min_size=1, max_size=4, unique=True), st.data())
def test_a_slowdown_in_any_time_or_rate_fails(headings, data):
    slower = data.draw(st.sampled_from(headings))

    def table(factor):
        cells = [10.5 * (factor if each in COSTS else 1 / factor) ** (each == slower) for each in headings]
        rows = [",".join(["gemm", *(str(cell + noise) for cell in cells)]) for noise in (0, 0.01)]
        return "\n".join([",".join(["kernel", *headings]), *rows])

    assert verdict(table(1), table(2)) == "fail"
    assert verdict(table(2), table(1)) == "pass"


@pytest.mark.parametrize(
    ("headings", "gated"),
    [
        ("mean_ms,min_ms,max_ms", ["mean"]),
        ("time_ms,std_time_ms,std_dev_ms", ["time"]),
        ("time_ms,calls,max_err", ["time"]),
        ("time_ms,clock_cycles,sd_ms", ["time", "clock_cycles"]),
        ("Mean Latency (ms),fps,sd_latency_ms", ["mean_latency", "fps"]),
        ("mean_ms,sd_latency_ms,cv_percent", ["mean"]),
        ("time_ms,iterations (max),samples (min)", ["time"]),
        ("time_ms,samples (per second),runs (per min)", ["time", "samples", "runs"]),
        ("time_ms,error_ms,error_correction_ms", ["time", "error_correction"]),
        ("torch_ms,speedup,memory_mb", ["torch", "speedup"]),
        ("torch_ms,ours_ms,speedup", ["torch", "ours"]),
        ("latency_ms,accuracy,delta_ms", ["latency", "accuracy"]),
        ("memory_mb,accuracy,speedup", ["memory", "accuracy", "speedup"]),
    ],
)
def test_what_is_gated(headings, gated):
    assert [each.name for each in metrics(f"kernel,{headings}\na,1.5,2.5,3.5") if each.gated] == gated


@pytest.mark.parametrize(
    ("heading", "good", "bad", "status"),
    [
        ("check", "PASS", "MISMATCH", "wrong_output"),
        ("correct", "1", "0", "wrong_output"),
        ("accuracy", "pass", "fail_accuracy", "wrong_output"),
        ("result", "PASSED", "FAILED", "crash"),
        ("errors", "0", "12", "crash"),
    ],
)
def test_a_failed_check_fails_its_row(heading, good, bad, status):
    [run] = read(f"kernel,time_ms,{heading}\na,2000,{good}\nb,1,{bad}")
    assert values(run) == {"a": {"time": [2]}, "b": status}


@pytest.mark.parametrize("cell", ["0", "0.000", "-1", "nan", "inf"])
def test_a_time_that_was_not_measured_is_no_gain(cell):
    assert verdict("kernel,time_ms\na,2.5", f"kernel,time_ms\na,{cell}") == "fail"
    two = "kernel,torch_ms,ours_ms\na,1.5,{}"
    # Data frames write NaN for a value that a row does not have.
    assert verdict(two.format(2.5), two.format(cell)) == ("incomplete" if cell.isalpha() else "fail")
    assert verdict(two.format(cell), two.format(cell)) == "pass"


def test_the_card_is_the_environment_and_its_index_is_not_identity():
    table = "kernel,gpu,device_id,time_ms\na,{},{},2.5"
    assert verdict(table.format("A100", 0), table.format("A100", 3)) == "pass"
    assert verdict(table.format("A100", 0), table.format("H100", 0)) == "incomplete"


@pytest.mark.parametrize("title", ["", "Results\n", "Benchmark results, time (ms)\n"])
def test_a_header_of_unknown_words_is_no_title(title):
    [run] = read(f"{title}shape,ours,mode\nsmall,1.5,time\nlarge,2.5,latency", name="a", better="lower")
    assert values(run) == {
        "a mode=time shape=small": {"ours": [1.5]},
        "a mode=latency shape=large": {"ours": [2.5]},
    }


@pytest.mark.parametrize("cell", ["20260105", "202601050000", "1767571200", "1767571200000", "46027"])
def test_a_number_that_can_be_only_one_date(cell):
    [run] = read(f"commit,date,benchmark,fps\nabc123f,{cell},a,1")
    assert run.measured_at.isoformat() == "2026-01-05T00:00:00+00:00"


@pytest.mark.parametrize("cell", ["260105", "2026", "17", "01052026", "20261305", "26-01-05"])
def test_any_other_number_is_no_date(cell):
    with pytest.raises(DoubtfulColumnsError, match="--ignore-columns date"):
        read(f"commit,date,benchmark,fps\nabc123f,{cell},a,1")


DOUBTFUL = "impl,waves,ours,Stream-K,std_attention_ms\ngemm,2,{},4.25,7.5\nconv,4,2.5,5.25,8.5\n"


def test_one_refusal_prints_options_that_settle_every_column(tmp_path):
    with pytest.raises(DoubtfulColumnsError) as refusal:
        read(DOUBTFUL.format(1.5))
    options = shlex.split(str(refusal.value).splitlines()[-1])
    assert "if more is better" in str(refusal.value).splitlines()[-4]
    assert "ours:higher" in str(refusal.value).splitlines()[-3]
    assert options[1::2] == ["impl", "waves", "ours:lower", "Stream-K:lower", "std_attention_ms"]
    assert 'name_column = "impl", param_columns = ["waves"], metric_columns = ["ours:lower", ' in str(
        refusal.value.for_suite()
    )
    base, head = tmp_path / "base.csv", tmp_path / "head.csv"
    base.write_text(DOUBTFUL.format(1.5))
    head.write_text(DOUBTFUL.format(3.5))
    assert compare(base, base, *options).exit_code == 0
    assert compare(base, head, *options).exit_code == 1
    assert compare(base, head, *options, "--gate", "stream_k").exit_code == 0


def test_options_give_units_and_name_columns_by_position():
    columns = ColumnOptions("@1", ["b"], ["@3:ms"], ["host"])
    [run] = read("a,b,,host\ngemm,2,1500,node7", columns=columns)
    assert values(run) == {"gemm b=2": {"column_3": [1.5]}}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (ColumnOptions(metric_columns=["tiem"]), "no column is headed 'tiem'"),
        (ColumnOptions(param_columns=["n"], ignore_columns=["n"]), "two roles"),
    ],
)
def test_options_that_do_not_fit_are_refused(columns, cause):
    with pytest.raises(HoldpaceError, match=cause):
        read("kernel,n,time_ms\na,1,2.5", columns=columns)


@pytest.mark.parametrize(("decimal", "value"), [("point", 1.234), ("comma", 1234)])
def test_an_option_settles_the_decimal_mark(decimal, value):
    assert metrics("name;fps\na;1.234", columns=ColumnOptions(decimal=decimal))[0].samples == [value]


def test_the_commas_of_a_shape_do_not_make_lined_up_text_a_csv():
    [run] = read("   (M, N)    ours-latency\n---------  ------\n(256, 64)    0.5 (\u00b12.1%)\n", name="a")
    assert [each.samples for each in run.results[0].metrics] == [[0.5]]


def test_a_row_of_units_may_repeat_a_headings_unit():
    assert values(read("kernel,torch_ms,ours\n,ms,ms\na,2000,1000")[0]) == {"a": {"torch": [2], "ours": [1]}}


def test_columns_that_are_lined_up():
    [run] = read("# kernel   n    time (s)\n  gemm    64        1.50\n  conv   128        2.25\n")
    assert values(run) == {"gemm n=64": {"time": [1.5]}, "conv n=128": {"time": [2.25]}}


MARKDOWN = "| kernel | n | time (s) |\n|---|---|---|\n", "| {} | 64 | {} |\n"
LINED_UP = "kernel  n    time (s)\n", "{:<7} 64   {}\n"


@pytest.mark.parametrize(("header", "row"), [MARKDOWN, LINED_UP])
@pytest.mark.parametrize("between", ["UserWarning: slow\n", "Step:  5\n", "|---|---|---|\n"])
@pytest.mark.parametrize("at", [0, 1, 3])
def test_a_line_between_rows_ends_no_table(header, row, between, at):
    names = ["a", "b", "c", "long_name"]
    rows = [row.format(name, 1.5) for name in names]
    [run] = read("".join([header, *rows[:at], between, *rows[at:]]))
    assert values(run) == {f"{name} n=64": {"time": [1.5]} for name in names}


@pytest.mark.parametrize("log", ["| GPU | Bus-Id | ECC |\n+---+\n| Card A | 1 | 0 |\n", "step | 1 | 0.5\n"])
def test_a_log_below_a_table_is_no_part_of_it(log):
    [run] = read(MARKDOWN[0] + MARKDOWN[1].format("a", 1.5) + "done\n" + log)
    assert list(values(run)) == ["a n=64"]


def test_a_failed_check_below_a_log_line_is_read():
    [run] = read("| kernel | status |\n|--|--|\n| a | ok |\nchecking b\n| b | failed |\n")
    assert values(run)["b"] == "crash"


def test_rows_below_a_log_line_belong_to_the_last_headings():
    [run] = read("kernel  time_s\na  1.5\nb  1.5\nnext\nkernel  fps\nloading\nc  2.5\nd  2.5\n")
    assert values(run)["c"] == {"fps": [2.5]}


def test_a_lined_up_row_with_an_empty_cell_is_not_passed_over():
    rows = LINED_UP[1].format("a", 1.5) * 2
    with pytest.raises(HoldpaceError, match="line 4: this row does not fit"):
        read(f"{LINED_UP[0]}{rows}b            2.5\n{rows}")


@pytest.mark.parametrize("heading", ["#threads", "iterations", "description", "id"])
def test_an_ignored_column_that_tells_unlike_rows_apart_is_asked_about(heading):
    table = f"kernel,{heading},time_s\na,1,1.5\na,2,{{}}\n".format
    with pytest.raises(DoubtfulColumnsError, match=f"--param-columns '?{heading}"):
        read(table(15.5))
    assert values(read(table(15.5), columns=ColumnOptions(ignore_columns=[heading]))[0]).keys() == {"a"}
    assert values(read(table(1.75))[0]).keys() == {"a"}


def test_an_id_leaves_doubt_sooner_and_a_maximum_none():
    with pytest.raises(DoubtfulColumnsError, match="--param-columns id"):
        read("id,kernel,time_s\n1,a,1.5\n2,a,2.25\n")
    assert read("id,kernel,mean_s,max_s\n1,a,1.5,2.5\n2,a,1.55,25.5\n")


@pytest.mark.parametrize("other", ["sdxl_latency_ms", "memory_mb", "fps"])
def test_a_spread_of_no_column_is_asked_about(other):
    with pytest.raises(DoubtfulColumnsError, match="--metric-columns sd_latency_ms"):
        read(f"model,{other},sd_latency_ms\na,1.5,2.5\n")


@pytest.mark.parametrize(
    ("rows", "cases"),
    [
        ("Total,8,5.0,", []),
        ("Total,8,5.01,\nMean,8,2.5,\nGeomean,8,9.9,", []),
        ("Average,8,2.0,", []),
        ("Total,,7.5,", []),
        ("Total,8,~5,", []),
        ("Sum,8,0.25,", ["Sum"]),
        ("Mean,8,5.0,", ["Mean"]),
        ("Sum,8,0.25,\nTotal,8,5.26,", ["Sum"]),
        ("Max,8,2.5,\nMean,8,2.5,", ["Max", "Mean"]),
    ],
)
def test_a_last_row_that_sums_nothing_up_is_a_case(rows, cases):
    [run] = read(f"kernel,n,time_ms,notes\na,8,1.004,new\nb,8,4.004,old\n{rows}\n")
    assert [each.benchmark for each in run.results] == ["a", "b", *cases]


FIRST = "| kernel | time (s) |\n|--|--|\n| a | 1.5 |\n\n"


@pytest.mark.parametrize(("heading", "unit"), [("ours", " ms"), ("ours", "ms"), ("ours", ""), ("128", "")])
def test_a_second_table_with_times_is_judged_or_asked_about(heading, unit):
    text = f"{FIRST}| impl | {heading} |\n|--|--|\n| x | {{}}{unit} |\n| y | 2.25{unit} |\n".format
    with pytest.raises(HoldpaceError, match=r"line 5: (if this table holds no results|no column holds)"):
        read(text(1.25))
    columns = ColumnOptions("impl", metric_columns=[f"{heading}:lower"])
    assert verdict(text(1.25), text(2.25), columns=columns) == "fail"
    assert list(values(read(text(1.25), columns=columns)[0])) == ["a", "x", "y"]
    assert list(values(read(text(1.25), columns=ColumnOptions(ignore_columns=[heading]))[0])) == ["a"]


@pytest.mark.parametrize(
    "rows", ["| CUDA | 12.4 |\n| Driver | 550.54 |\n", "| warm-up | 5 s |\n| batch | 64 |\n| lr | 0.01 |\n"]
)
def test_a_table_of_settings_is_left_out(rows):
    assert list(values(read(f"{FIRST}| Key | Setting |\n|--|--|\n{rows}")[0])) == ["a"]


@pytest.mark.parametrize(("heading", "name"), [("Version", "ROCm"), ("Setting", "NVIDIA driver")])
def test_a_table_of_versions_is_left_out(heading, name):
    versions = f"| Part | {heading} |\n|--|--|\n| Python | 3.11 |\n| {name} | 550.54 |\n"
    assert list(values(read(FIRST + versions)[0])) == ["a"]


@pytest.mark.parametrize("end", ["", ":"])
@pytest.mark.parametrize("names", [["a", "b", "a_long_name"], ["a", "a_long_name", "another_long_name", "b"]])
def test_a_long_name_loses_no_row_of_two_columns(names, end):
    rows = [f"{name + end:10} 1.5\n" for name in names]
    [run] = read("".join(["name       time_ms\n", *rows, f"Step{end} 5\n"]))
    assert list(values(run)) == [name + end for name in names]


@pytest.mark.parametrize("unit", ["", " ms"])
@pytest.mark.parametrize("before", ["", "-----\n", "Loading the weights\n", "c          OOM\n"])
@pytest.mark.parametrize("at", range(4))
def test_a_long_name_is_read_wherever_it_stands(at, before, unit):
    rows = [f"{name:10} 1.50{unit}\n" for name in ("a", "a_very_very_very_long_name", "b")]
    rows.insert(at, f"{before}flash attention 2 3.00{unit}\n")
    ending = "Geomean speedup 1.20\nElapsed_seconds 41\n"
    [run] = read("".join(["name       time_ms\n", *rows, "b          1.50\n" * 2, ending]))
    worked = {each.benchmark for each in run.results if not each.failed}
    assert worked == {"a", "a_very_very_very_long_name", "b", "flash attention 2"}


@pytest.mark.parametrize(
    ("last", "is_row"),
    [
        ("a_very_long_name 1250", True),
        ("Verification passed", False),
        ("Compiling the kernel took 1.20", False),
        ("\nthe benchmark took 41.20", False),
        ("peak_device_memory 1.20 GB", False),
    ],
)
def test_a_line_after_a_table_is_a_row_only_if_it_is_written_like_one(last, is_row):
    [run] = read("name       time_ms\n" + "a          1.5\n" * 3 + f"{last}\n")
    assert len(run.results) == 1 + is_row


def test_a_case_that_mentions_a_driver_makes_no_table_one_of_versions():
    with pytest.raises(HoldpaceError, match="Took"):
        read(f"{FIRST}| Stage | Took |\n|--|--|\n| launch via driver | 1.50 |\n| sort | 2.25 |\n")


def test_two_lines_of_a_log_are_no_second_table():
    [run] = read("Running on  A100\n" + LINED_UP[0] + LINED_UP[1].format("a", 1.5) * 4 + "Elapsed  12.5 s\n")
    assert list(values(run)) == ["a n=64"]


@pytest.mark.parametrize(
    "content",
    [
        '{"a": 1}',
        "Hello, world\nthis is 3, text\n",
        "a: 1\nb: 2\n",
        "import os, time\nx = 1, 2\n" + "print(x)\n" * 5,
        "int f()\n{\n}\nauto x =\n{\n  1,\n};",
    ],
)
def test_an_unknown_format_is_called_that(content):
    with pytest.raises(HoldpaceError, match="not a known format"):
        read(content)
