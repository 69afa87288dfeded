"""Files that stop early, at any line or byte."""

import random
import re

import pytest

from holdpace import HoldpaceError, compare, read_runs
from holdpace.importers.profiles import read_printed_profile
from tests.core.importers.tool_files import FILES, read

ROWS = [("a", "12.125"), ("b", "0.750"), ("c", "31.500"), ("d", "240.375"), ("e", "0.019")]
TABLES = {
    name: header + "".join(row.format(*each, at=at) for at, each in enumerate(ROWS))
    for name, (header, row) in {
        "csv": ("kernel,time_ms\n", "{},{}\n"),
        "csv with a size": ("kernel,time_ms,memory_mb\n", "{},{},40\n"),
        "tsv": ("kernel\ttime_ms\n", "{}\t{}\n"),
        "markdown": ("| kernel | time_ms |\n|--|--|\n", "| {} | {} |\n"),
        "text": ("kernel  time_ms\n", "{}       {}\n"),
        "triton": ("M,Mine (ms)\n", "1{at}.000000,{1}000\n"),
        "inductor": ("dev,name,batch_size,speedup,abs_latency\n", "cuda,{},8,1.250,{}\n"),
    }.items()
}
# What remains of a repeated case is fewer of its repeats.
WITH_REPEATS = ("go-", "google-benchmark-text", "llama-bench-csv")


def gated(run):
    return {
        result.label: {each.name: each.samples[0] for each in result.metrics if each.gated}
        for result in run.results
        if not result.failed
    }


def cut_runs(text, ends):
    """Each cut of a text that is read, and has no failure of its own."""
    failed = {(each.label, each.status) for each in read(text).results if each.failed}
    for end in ends:
        try:
            run = read(text[:end])
        except HoldpaceError:
            continue
        if all((each.label, each.status) in failed for each in run.results if each.failed):
            yield text[:end], run


@pytest.mark.parametrize("file", [each for each in FILES if not each.startswith(WITH_REPEATS)])
def test_a_tools_file_gives_no_other_number(file):
    text, whole = FILES[file], read(FILES[file])
    # JSON that is cut between two lines is as damaged as anywhere else.
    newlines = () if file.endswith(".json") else re.finditer("\n", text)
    around_newlines = (found.end() - back for found in newlines for back in (0, 2, 3))
    right, labels = gated(whole), {each.label for each in whole.results}
    for cut, run in cut_runs(text, {*range(1, len(text), 1 + len(text) // 60), *around_newlines}):
        for label, metrics in gated(run).items():
            # Between two tables, a profile's sum is that of the first. The comparison misses the second.
            if label.startswith("All kernels") and labels - gated(run).keys():
                continue
            assert label not in labels or metrics.items() <= right.get(label, {}).items(), cut


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_no_other_number(name):
    text = TABLES[name]
    right = gated(read(text))
    assert gated(read(text.rstrip("\n"))) == right
    # Three rows show what the next should look like.
    start = len("".join(text.splitlines(keepends=True)[:-2]))
    for cut, run in cut_runs(text, range(start, len(text))):
        for label, metrics in gated(run).items():
            assert all(
                value == pytest.approx(right[label][key], rel=0.01) for key, value in metrics.items()
            ), cut


def test_a_last_row_that_lacks_only_its_status():
    with pytest.raises(HoldpaceError, match="stops within this row"):
        read("kernel,time_ms,status\n" + "a,1.25,ok\n" * 3 + "b,0.25,")


@pytest.mark.parametrize(
    "text",
    [
        "kernel,time_ms\r\na,12.25\r\nb,0.75\r\nc,31.55\r\nd,12",
        "kernel,time_ms\na,0.125\nb,0.031\nc,0.015\nd,0.02",
        "kernel,time_ms,memory_gb\na,1.5,1.50\nb,2.5,2.75\nc,3.5,3.25\nd,4.5,8",
        "kernel,time_ms,notes\na,15,fast\nb,25,\nc,35",
        "kernel,time_ms,memory_gb\na,1.5,2\nb,12.5",
        "| kernel | time_ms |\n|--|--|\n| a | 1.25 |\n| b | 2.25",
    ],
)
def test_a_whole_table_needs_no_last_newline(text):
    bare, ended = read(text), read(text + "\n")
    assert (bare.digest(), compare([ended], [bare]).verdict) == (ended.digest(), "pass")


@pytest.mark.parametrize(
    ("heading", "above", "base", "heads", "expected"),
    [
        ("time_ms", "12.25", "10.51\n", ["1"], "incomplete"),
        ("time_ms", "12.25", "1.02\n", ["1"], "incomplete"),
        ("time_ms", "12.25", "12.1\n", ["12"], "incomplete"),
        ("time_ms", "12.25", "12.0\n", ["12"], "pass"),
        ("time_ns", "900", "1000\n", ["950"], "incomplete"),
        ("time_ms", "1.5", "1.2\n", ["1."], "incomplete"),
        ("time_ms", "9", "8\n", ["7"], "incomplete"),
        ("time_ms", "9", "8", ["7"], "pass"),
        ("time_ms", "1.5", "1.2", ["0.8"], "pass"),
        ("time_ms", "1.5", "2.0", ["0.5"], "pass"),
        ("time_ms", "1.251", "0.01234\n", ["0.01"], "incomplete"),
        ("time_ns", "1.2e+06", "1.051e+06\n", ["1.977"], "incomplete"),
        ("time_ns", "1.2e+06", "1.051e+06\n", ["1.977e+0"], "incomplete"),
        ("time_ns", "1.2e+06", "1.051e+06\n", ["1.977e+05"], "pass"),
        ("time_ns", "900", "1061\n", ["1600\nc,16"], "incomplete"),
        ("time_ms", "2.51", "2.02\n", ["2.01\nc,2"], "pass"),
        ("time_ms,max_err", "1.5,0.001", "1.5,0.002\n", ["1.5,0"], "incomplete"),
        ("memory_gb", "1.5", "0.5\n", ["0"], "incomplete"),
        ("memory_gb", "0.0256", "0.0623\n", ["0.0"], "incomplete"),
        ("time_ms,max_err", "1.5,0.0012", "1.5,0.0011\n", ["1.5,0.0"], "incomplete"),
        ("time_ms,max_err", "1.5,1e-05", "1.5,0.0\n", ["1.5,0.0"], "pass"),
        ("time_ms,it/s", "1.5,0.0256", "1.5,0.0", ["1.5,0.0311\n"], "incomplete"),
        ("time_s", "5.1e-05", "0.00013\n", ["0.00013"], "pass"),
        ("time_s", "5.1e-05", "0.0001351\n", ["0.0001283"], "pass"),
        ("time_ns", "9.525.031", "6.065.560\n", ["12.131"], "incomplete"),
        ("time_ns", "900", "1000\n", ["125"], "incomplete"),
        ("time_ns", "900", "1000\n", ["700"], "incomplete"),
        ("time_ns", "900", "1000\n", ["1003"], "pass"),
        ("time_ns", "900", "1000", ["700"], "pass"),
        ("time_ns", "900", "1000", ["125"], "incomplete"),
        ("tokens/s", "900", "700", ["1000\n"], "incomplete"),
        ("time_ms", "12.25", "95\n", ["40"], "incomplete"),
        ("time_ns", "12.5", "951234\n", ["1.902"], "incomplete"),
        ("time_ns", "12.5", "951234\nc,951301\n", ["1.902"], "incomplete"),
        ("time_ns", "12.5", "951234\n", ["1.902\n"], "pass"),
        ("time_ns", "12.50", "951234\n", ["1.92"], "incomplete"),
        ("time_ms", "12.50", "9.51", ["1.92"], "pass"),
        ("time_ms", "3.51", "8.52\n", ["1.23"], "incomplete"),
        ("time_ms,max_err", "1.51,0.00121", "2.51,0.000853", ["2.51,0.00219"], "pass"),
        ("time_ms", "12.25", "10.01", ["10.3"], "incomplete"),
        ("time_ms", "1.5 s", "9.5", ["1.5"], "incomplete"),
        ("time_ms", "9.53e+0", "3.43e+0", ["1.3"], "incomplete"),
        ("time_ms", "9.53e+0", "3.43e+0\n", ["3.43e+0"], "pass"),
        ("time_ms", "1.51", "10.33\nc,10.41\nc,12.6", ["10.33\nc,10.41\nc,12.6"], "pass"),
        ("time_ms,max_err", "1.5,1e-05", "1.5,3.1e-05", ["1.5,1.9e-06"], "pass"),
        ("time_ms", "12.5", "12.0", ["8"], "incomplete"),
        ("time_ms", "12.5", "1.0", ["1"], "incomplete"),
        ("time_ms", "12.25", "1.21\n", ["1.2"], "incomplete"),
        ("time_ms", "12.5", "9.25", ["2.5"], "pass"),
        ("time_ms", "12.5", "353\n", ["2.48"], "incomplete"),
        ("tokens/s", "12.5", "1.902", ["951234\n"], "incomplete"),
        ("time_ns", "900", "1000", ["9000"], "fail"),
        ("time_ns", "900", "1000\n", ["125", "127\n"], "pass"),
        ("time_ns", "900", "1000\n", ["125", "1250\n"], "incomplete"),
        ("tokens/s", "900", "100", ["700\n"], "incomplete"),
        ("time_ms", "12.25", "95.12\n", ["40"], "incomplete"),
        ("time_ms", "12.5", "95.1\n", ["40"], "incomplete"),
        ("time_ms", "12.25", "95.12\n", ["95"], "incomplete"),
        ("time_ms", "12.50", "95.00\n", ["95"], "incomplete"),
        ("time_ms", "12.25", "95.12\n", ["40\n"], "pass"),
        ("time_ms", "12.25", "95.12\n", ["40", "40.31\n"], "pass"),
        ("time_ms", "12.25", "95.12\n", ["120"], "fail"),
        ("tokens/s", "12.25", "40", ["95.12\n"], "incomplete"),
        ("time_ns", "900", "1000\nc,1001", ["700"], "pass"),
        ("time_ms", "12.25", "9.87\nc,10\n", ["4"], "incomplete"),
        ("time_ms", "12.25", "94.87\nc,95.00\nc,95.12\n", ["40"], "incomplete"),
        ("time_ns", "12.25", "1234567.89\n", ["500000"], "incomplete"),
        ("time_ns", "900", "1234567891", ["1034567893"], "pass"),
        ("time_ms", "12.25", "1 414.44\n", ["2 "], "incomplete"),
        ("time_ms", "12.25", "1\u00a0414.44\n", ["2\u00a0"], "incomplete"),
        ("time_ms", "1.22e+01", "4.23e+00\n", ["2.96"], "incomplete"),
        ("time_ms", "1.22e+01", "4.23e+00\n", ["2.96e+0"], "incomplete"),
        ("time_ms", "1.22e+01", "4.23e+00\n", ["2.96e+00"], "pass"),
        ("time (ms)", "12.25 ms", "1.26 ms\n", ["1.25"], "incomplete"),
        ("time (ms)", "12.25 ms", "1.26 ms\n", ["1.25 ms"], "pass"),
        ("time_ms", "12.50", "1204", ["1204"], "pass"),
    ],
)
def test_a_last_number_that_may_be_cut_hides_no_slowdown(heading, above, base, heads, expected):
    def run(last):
        return read(f"kernel,{heading}\na,{above}\nb,{above}\nc,{last}")

    assert compare([run(base)], [*map(run, heads)]).verdict == expected


@pytest.mark.parametrize(
    ("above", "base", "head", "expected"),
    [
        ("time_ms\n", "149.47 s\n", "298.9", "incomplete"),
        ("time_ms\na\t1.5 s\nb\t12.5\n", "149.47 s\n", "298.9", "incomplete"),
        ("time_ms\n", "3.57e+01\n", "5.3", "incomplete"),
        ("time_ns\n", "8,730,827\n", "34,9", "incomplete"),
        ("memory_gb\n", "0.5269\n", "0", "incomplete"),
        ("memory_gb\na\t0\n", "0.5269\n", "0", "incomplete"),
        ("time_ns\na\t512\n", "766\n", "22.9", "incomplete"),
        ("time_ms\n", "1.00", "1.", "incomplete"),
        ("time_ms\na\t0.1200E+01\n", "0.2050E+01\n", "0.82", "incomplete"),
        ("time_ms\na\t0.1200E+01\n", "0.2050E+01\n", "0.8202E+0", "incomplete"),
        ("time_ms\na\t120 s\n", "900 s\n", "1.87e+03", "incomplete"),
        ("time_ms\n", "351 ms\n", "0.5", "incomplete"),
        ("time_ms\na\t1.20e-01\n", "2.1", "8.20e-01\n", "incomplete"),
        ("time_ms\na\t1.20e-01\nb\tskipped\n", "2.10", "3.00e-01\n", "incomplete"),
        ("time_ms\na\t1.50\n", "12", "12\n", "pass"),
        ("time_s\na\t0.0012\n", "2.1", "8.2e-05\n", "incomplete"),
        ("tokens/s\na\t1.20e-01\n", "8.20e-01\n", "2.1", "incomplete"),
        ("time_ms\na\t300\n", "5000", "600\n", "pass"),
        ("time_ms\n", "2.21", "4.43e-01\n", "incomplete"),
        ("time_ms\n", "2.21", "8.84e-01", "incomplete"),
        ("time_ms\n", "1.62", "1.61e+0\n", "incomplete"),
        ("time_ms\n", "1.62e+00\n", "1.61", "incomplete"),
        ("time_ms\n", "101", "100 ms\n", "incomplete"),
        ("time_ms\n", "1.62", "1.62\n", "pass"),
        ("time_ms\n", "900 s\n", "1.87e+03", "incomplete"),
        ("time_ns\n", "5,059,208\n", "10,1", "incomplete"),
        ("time_ms\n", "1", "1.02 ms\n", "incomplete"),
        ("time_ms\n", "11", "4.59 ms\n", "incomplete"),
        ("time_ms\n", "12.5", "9.5", "pass"),
        ("time_ms\n", "100", "90", "pass"),
        ("time_ms\n", "1000\na\t100", "950\na\t100\nz\t700", "pass"),
        ("time_ms\n", "100.5", "20.25", "pass"),
        ("time_ms\n", "100.5\n", "50.25", "pass"),
        ("time_ms\n", "3.43e+0", "1.3", "incomplete"),
        ("time_ms\n", "12.57", "11.93\n", "pass"),
        ("time_ms\n", "1.7312", "1.5531\ny\t4.1562", "pass"),
        ("time_ms\n", "0.0464\n", "0.0417", "pass"),
        ("time_ms\n", "2.57", "2.57\ny\t3.51", "pass"),
    ],
)
def test_a_last_number_in_a_column_with_no_pattern(above, base, head, expected):
    before, after = (read(f"kernel\t{above}z\t{last}") for last in (base, head))
    assert compare([before], [after]).verdict == expected


@pytest.mark.parametrize(
    ("decimals", "last", "expected"),
    [(".0", "40", "incomplete"), (".0", "40.0", "pass"), ("", "94", "pass"), ("", "40", "incomplete")],
)
def test_a_cut_number_in_a_file_of_two_commits(tmp_path, decimals, last, expected):
    rows = f"aaaaaaa1,a,3{decimals}\naaaaaaa1,z,95{decimals}\nbbbbbbb2,a,3{decimals}\nbbbbbbb2,z,"
    (path := tmp_path / "results.csv").write_text(f"commit,kernel,time_ms\n{rows}{last}")
    base, head = read_runs(path)
    assert compare([base], [head]).verdict == expected


@pytest.mark.parametrize(("last", "expected"), [("8.70", "incomplete"), ("8.70e+00", "pass")])
def test_a_cut_number_in_the_base_of_a_pair(last, expected):
    pair = "bbbbbbb2,aaaaaaa1,{},z,{}".format
    rows = ("commit,base_commit,side,kernel,time_ms", pair("head", "1.31e+00"), pair("base", last))
    assert compare([], [read("\n".join(rows))]).verdict == expected


def test_the_end_of_another_shard_says_nothing_of_a_cut():
    base, head, shard = (read(f"kernel,time_ms\n{row}") for row in ("z,95\n", "z,40", "y,7"))
    assert compare([base, shard], [head, shard]).verdict == "incomplete"


def with_unit(ms):
    return f"{ms / 1000:.3f} s" if ms >= 1000 else f"{ms:.2f} ms" if ms >= 1 else f"{ms * 1000:.1f} us"


STYLES = {each: each.format for each in ("{:.0f}", "{:,.0f}", "{:.1f}", "{:.4f}", "{:g}", "{:.2e}", "{!r}")}


@pytest.mark.parametrize("style", [*STYLES, "unit"])
@pytest.mark.parametrize("rows_above", [0, 1, 4])
@pytest.mark.parametrize("cut_side", [0, 1])
def test_a_cut_passes_only_if_it_leaves_the_other_sides_value(style, rows_above, cut_side):
    draw, write = random.Random(f"{style} {rows_above} {cut_side}"), STYLES.get(style, with_unit)
    for factor in (1.3, 2, 4, 7, 40):
        is_rate = style != "unit" and draw.random() < 0.5
        before = 10 ** draw.uniform(3 if style.endswith("f}") else -3, 6)
        above = "".join(f"k{at}\t{write(before * draw.uniform(0.5, 2))}\n" for at in range(rows_above))
        above = f"decimal=point\nkernel\t{'tokens/s' if is_rate else 'time_ms'}\n{above}last\t"
        texts = [f"{above}{write(each)}\n" for each in (before, before * factor ** (-1 if is_rate else 1))]
        sides = [[read(text)] for text in texts]
        assert compare(*sides).verdict == "fail"
        for cut, run in cut_runs(texts[cut_side], range(len(above), len(texts[cut_side]))):
            sides[cut_side] = [run]
            comparison = compare(*sides)
            last = next(row for row in comparison.rows if row.benchmark == "last")
            assert comparison.verdict != "pass" or last.head == pytest.approx(last.base, rel=0.03), cut


@pytest.mark.parametrize(
    "text",
    [
        "kernel,time_ms\na,12.25731\nb,0.7519\nc,31.55012\nd,1",
        "kernel,time_ms,memory_gb\na,125,2\nb,1",
        "kernel,time_ms,tokens/s\na,1.25,20\nb,1.25,20\nc,1.25,20\nd,1.25",
        "kernel,time_ms,check\na,1.25,pass\nb,1.25",
        "kernel,time\na,1.22e-04\nb,2.96e",
        "kernel,time_ms\nz,2.21e-0",
        "kernel,time_ms,max_err\na,1.5,1.22e-04\nb,1.5,1.31e-04\nc,1.5,2E",
    ],
)
def test_a_last_row_that_no_dropped_zeros_explain(text):
    with pytest.raises(HoldpaceError, match="stops within this row"):
        read(text)


@pytest.mark.parametrize(
    ("head", "expected"), [("abab", "pass"), ("aba", "incomplete"), ("ababab", "fail"), ("ababc", "fail")]
)
def test_dispatches_are_counted_against_the_bases(head, expected):
    def run(kernels):
        return read("Kernel_Name,Start_Timestamp,End_Timestamp\n" + "".join(f"{k},7,907\n" for k in kernels))

    comparison = compare([run("abab")], [run(head)])
    assert comparison.verdict == expected
    assert expected != "incomplete" or "number of dispatches" in comparison.reason


NSYS = "Time (%),Total Time (ns),Instances,Name\n"
WHOLE = [
    NSYS + "60.0,6000,1,a\n39.9,3995,1,b\n0.1,5,1,c\n",
    '"Name","Calls","TotalDurationNs","Percentage"\na,1,6000,60.00\nb,1,3995,39.95\nc,1,5,5.000e-02\n',
    "| NAME | DOMAIN | CALLS | DURATION (nsec) | PERCENT (INC) |\n| f | HIP_API | 1 | 5000 | 50.000000 |\n"
    "| a | KERNEL_DISPATCH | 1 | 3000 | 30.000000 |\n| b | KERNEL_DISPATCH | 1 | 2000 | 20.000000 |\n",
]


@pytest.mark.parametrize("whole", WHOLE)
def test_a_list_whose_shares_fall_short_does_not_pass(whole):
    top = whole[: re.search(r"\n.*\bb\b", whole).start() + 1]
    pairs = [(whole, whole), (whole, top), (top, whole), (top, top)]
    verdicts = [compare([read(base)], [read(head)]).verdict for base, head in pairs]
    assert verdicts == ["pass", "fail", "incomplete", "incomplete"]
    assert gated(read(top)).keys() == {"a"}
    assert "remove the column of percentages" in read_printed_profile(top).lost


@pytest.mark.parametrize(
    "text",
    [
        NSYS + "96.4,96400,1,a\n" + "".join(f"0.0,40,1,k{at}\n" for at in range(90)),
        NSYS + "33.3,1000,1,a\n33.3,1000,1,b\n33.3,1000,1,c\n",
        "Time (%);Total Time (ns);Instances;Name\n49,0;4990;1;a\n25,0;2590;1;b\n24,0;2420;1;c\n",
        "Time (%),Total Time (s),Instances,Name\n66.5,0.002,1,a\n33.4,0.001,1,b\n",
        "Name,Calls,TotalDurationNs\na,1,5\n",
    ],
)
def test_shares_that_fall_short_by_rounding(text):
    assert read_printed_profile(text).lost is None


def test_a_last_launch_that_stops_under_its_headings():
    assert read(WHOLE[0] + "\n" + NSYS).results[-1].failed
