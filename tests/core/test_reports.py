import json
import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from holdpace.api.trends import Changes, Movement
from holdpace.reports.markdown import render_markdown
from holdpace.reports.numbers import in_one_unit, number_text
from holdpace.reports.trends import print_changes
from holdpace.text import strip_colours
from tests.support.commands import HOLDPACE, holdpace
from tests.support.runs import BASE, HEAD, compared, compared_runs, metric, result, run

GOLDEN = Path(__file__).with_name("golden")
NAMES = st.text(st.sampled_from("`|\\*_<>@#:$[]()&\"' aé"), min_size=1, max_size=12).filter(str.strip)


def every_outcome(tmp_path):
    def case(name, value, batch=1, **more):
        return result(name, value, {"batch": batch, "device": "hip"}, **more)

    def memory(rate, size):
        return [metric(rate), metric(size, name="peak_memory", unit="MiB", better="lower", gated=False)]

    steady = [case(f"steady-{number}", 1000.0 + number) for number in range(6)]
    pairs = [
        (case("resnet50", memory(6951.81, 512), 64), case("resnet50", memory(6592.64, 640), 64)),
        (case("bert", 345.26, 32), case("bert", "wrong_output", 32, message="not within tolerance")),
        (case("yolo", "out_of_memory"), case("yolo", "out_of_memory", message="asked for 768 MiB")),
        (case("llama", 0.012345), case("llama", 0.014)),
        (case("gru", "crash"), case("gru", 314.16)),
        (case("unet", 59.18), case("unet", metric(17, unit="ms", better="lower"))),
        (case("vanished", 5), case("arrived", 7)),
    ]
    for side, (name, commit) in enumerate((("base", BASE), ("head", HEAD))):
        (tmp_path / f"{name}.json").write_text(
            json.dumps(run(commit, steady + [pair[side] for pair in pairs]))
        )
    return tmp_path / "base.json", tmp_path / "head.json"


@pytest.mark.parametrize(("form", "file"), [("terminal", "report.txt"), ("markdown", "report.md")])
def test_the_whole_report(tmp_path, form, file):
    shown = holdpace("compare", *every_outcome(tmp_path), "--format", form, status=1).stdout
    shown = "".join(line.rstrip() + "\n" for line in shown.splitlines())
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / file).write_text(shown)
    assert shown == (GOLDEN / file).read_text()


def test_the_exit_status_is_the_verdict(tmp_path):
    base, head = every_outcome(tmp_path)
    assert (
        json.loads(holdpace("compare", base, head, "--format", "json", status=1).stdout)["verdict"] == "fail"
    )
    assert "steady-5" in holdpace("compare", base, base, "--all").stdout
    holdpace("compare", base, "-", stdin='{"results": []}', status=3)
    assert "absent.json: No such file" in holdpace("compare", base, tmp_path / "absent.json", status=2).stderr


def test_numbers_keep_their_digits():
    values = (6592.64, 43.79, 1.004, 0.00123456, 0, 3e-9, -1234.5)
    assert list(map(number_text, values)) == [
        "6,592.64",
        "43.79",
        "1.004",
        "0.001235",
        "0.00",
        "3.000e-09",
        "-1,234.50",
    ]
    assert in_one_unit("s", 0.00125, 0.0009) == ("ms", ["1.250", "0.9000"])


@given(NAMES)
def test_users_text_stays_text_in_markdown(name):
    where = {"testbed": name, "environment": {name: name}}
    failed = result(name, "crash", {"batch": name, name: name}, message=f"{name}\n/close\n# {name}")
    comparison = compared_runs(
        [run(BASE, [result("m", metric(1, name=name, unit=name))], testbed=name)],
        [run(HEAD, [failed, result("m", metric(2, name=name, unit=name))], **where)],
    )
    tokens = MarkdownIt("commonmark").enable("table").parse(render_markdown(comparison))
    pieces = [piece for token in tokens for piece in token.children or ()]
    assert {piece.type for piece in pieces} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not set("@#$<`|\\é") & set("".join(piece.content for piece in pieces if piece.type == "text"))
    cells = [token for before, token in pairwise(tokens) if before.type == "td_open"]
    assert cells[0].children[0].content == name
    assert "crash" in cells[6].content


@pytest.mark.parametrize("stem", ["model", "🙂|`" * 300])
def test_markdown_fits_a_comment_and_keeps_the_worst_rows(stem):
    base = {f"{stem}{number}": 100 for number in range(3000)}
    head = {name: 90 - number / 100 for number, name in enumerate(base)} | {f"{stem}7": "crash"}
    shown = render_markdown(compared(base, head))
    rows = shown.count("🔴") + 1
    assert 50_000 < len(shown.encode()) <= 60_000
    assert shown.index("crash") < shown.index("39.99% slower") < shown.index("39.98% slower")
    assert f"Left out to fit a comment: {3000 - rows:,} more rows" in shown


def test_a_reader_that_stops_early_does_not_turn_a_pass_into_a_failure(tmp_path):
    base, _ = every_outcome(tmp_path)
    with subprocess.Popen([*HOLDPACE, "compare", base, base], stdout=subprocess.PIPE) as command:
        command.stdout.close()
    assert command.returncode == 0


def test_a_narrow_terminal_keeps_words_and_numbers_whole(tmp_path):
    narrow = {"TTY_COMPATIBLE": "1", "COLUMNS": "80"}
    shown = strip_colours(holdpace("compare", *every_outcome(tmp_path), env=narrow, status=1).stdout)
    assert max(map(len, shown.splitlines())) <= 80
    assert "bert 32 \u2013 345.26 \u2013 wrong_output" in [
        " ".join(line.split()) for line in shown.splitlines()
    ]
    assert "  inferences/s; not within tolerance\n" in shown


@pytest.mark.parametrize("width", [80, 200])
def test_changes_are_worded_by_direction_and_fit_the_terminal(width):
    def step(unit, after, outcome):
        where = {"benchmark": "bert", "params": {}, "testbed": "gpu", "since": "a" * 40, "commit": "b" * 40}
        values = {"metric": "m", "unit": unit, "before": 100, "after": after, "change": after / 100 - 1}
        return Movement(kind="step", outcome=outcome, environment_changed=False, **where, **values)

    steps = [step("s", 125, "regressed"), step("images/s", 80, "regressed"), step("s", 90, "improved")]
    console = Console(width=width, markup=False, highlight=False)
    with console.capture() as captured:
        print_changes(Changes(series=3, too_short=0, changes=steps), console)
    shown = strip_colours(captured.get())
    assert re.findall(r"[\d.]+% \w+", shown) == ["25.00% slower", "20.00% slower", "10.00% faster"]
    assert max(map(len, shown.splitlines())) <= width
    assert "aaaaaaaaaaaa..bbbbbbbbbbbb" in shown
