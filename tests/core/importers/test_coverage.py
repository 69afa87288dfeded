import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from holdpace import compare as compare_runs
from holdpace import read_runs
from holdpace.cli import convert
from holdpace.errors import HoldpaceError
from holdpace.importers.coverage.diffs import changed_lines
from holdpace.limits import Limits
from holdpace.reports.layout import lay_out
from tests.support.commands import commit, git, write_files
from tests.support.tables import compare, read, values

COBERTURA = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE coverage SYSTEM "http://example.invalid/coverage-04.dtd">
<coverage line-rate="0.9"><sources><source>/ci/tools</source><source>/ci/src</source></sources>
<packages><package><classes>
<class filename="a.c"><methods><method><lines><line number="1" hits="2"/></lines></method></methods>
<lines><line number="1" hits="2" condition-coverage="50% (1/2)"/><line number="2" hits="0"/></lines></class>
<class filename="a.c"><lines><line number="2" hits="1"/><line number="3" hits="0"/>
<line number="4" hits="7"/></lines></class>
</classes></package></packages></coverage>"""
LCOV = """TN:
SF:/elsewhere/checkout/src/a.c
DA:1,2,checksum
DA:2,0
BRDA:1,0,0,2
BRDA:1,0,1,-
BRDA:undefined,0,0,1
BRDA:undefined,0,1,0
LF:99
end_of_record
SF:./src/a.c
DA:2,1
DA:3,0
DA:4,1e+06
end_of_record
"""
DIFF = "--- a/src/a.c\n+++ b/src/a.c\n@@ -1,1 +1,4 @@\n 1\n+2\n+3\n+4\n"


def lcov(root="", **files):
    """Each file is a digit a line: 1 ran, 0 did not, and a dash cannot."""
    return "".join(
        f"SF:{root}src/{name}.c\n"
        + "".join(f"DA:{at},{hits}\n" for at, hits in enumerate(lines, 1) if hits != "-")
        + "end_of_record\n"
        for name, lines in files.items()
    )


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(base, head, *options):
    Path("base").write_text(base)
    done = compare("base", "-", "--format", "markdown", *options, stdin=head)
    return done.exit_code, done.stdout


def test_records_of_one_file_are_merged_under_the_repositorys_path(tmp_path):
    commit(tmp_path, {"src/a.c": ""})
    [run] = read(LCOV)
    shares = {"line_coverage": [75], "branch_coverage": [50]}
    assert values(run) == {"coverage": shares, "coverage file=src/a.c": shares}
    assert [metric.gated for each in run.results for metric in each.metrics] == [True, False, False, False]
    assert run.testbed == "coverage"
    assert read(COBERTURA) == [run]


def test_reports_of_two_checkouts_agree_outside_a_repository():
    assert read(lcov("/ci/1/", a="10", b="1")) == read(lcov("C:\\ci\\2\\", a="10", b="1"))


@pytest.mark.parametrize(("ran", "status"), [(1000, 0), (999, 0), (990, 1)])
def test_a_drop_of_one_point_fails_and_files_may_come_and_go(ran, status):
    base, head = (
        lcov(a="1" * 990, gone="1" * 10),
        lcov(a="1" * 990, new="1" * (ran - 990) + "0" * (1000 - ran)),
    )
    assert report(base, head)[0] == status


def test_coverage_beside_benchmarks_is_short_and_outside_their_mean():
    steady = {f"steady{number}": "1" for number in range(300)}

    def both(rate, lines):
        runs = read(f"name,fps\nnet,{rate}") + read(lcov(a=lines, **steady))
        return "\n".join(run.to_json() for run in runs)

    status, shown = report(both(100, "1" * 100), both(101, "1" * 96 + "0" * 4))
    assert status == 1
    assert "Geometric mean of 1 row: 1.00% better." in shown
    assert "**Coverage**" in shown
    assert "| 99.00 | 100.00 | `%` | 1.00 points lower | 🔴 regressed |" in shown
    assert "Coverage of other files (1)" in shown
    assert "steady" not in shown


def test_changed_lines_come_from_git_or_from_a_file(tmp_path):
    commit(tmp_path, {"src/a.c": "1\n", "src/é b.c": "1\n"})
    git(tmp_path, "switch", "--create", "change")
    commit(tmp_path, {"src/a.c": "1\n2\r2\n3\n4\n5\n6\n7\n", "src/é b.c": "1\n \n", "notes": "\n"})
    git(tmp_path, "diff", "main", "--output=change.diff")
    base, head = lcov(a="0"), lcov("/ci/", **{"a": "00-01-0", "é b": "01"})
    _, shown = report(base, head, "--diff", "main")
    assert "| `changed lines` | 40.00 |" in shown
    assert "changed lines not run `2-4, 7` |" in shown
    assert shown.count("not run `") == 1
    assert report(base, head, "--diff", "change.diff")[1] == shown


def test_a_diff_fits_paths_that_lack_their_first_folders():
    Path("diff").write_text(DIFF)
    Path("base").write_text(lcov("/ci/", a="0110"))
    rows = json.loads(compare("base", "base", "--diff", "diff", "--format", "json").stdout)["rows"]
    assert {"file": "src/a.c", "not_run": 4} in [row["params"] for row in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LCOV.removesuffix("end_of_record\n"), "cut short"),
        (LCOV.replace("DA:3,0", "DA:3"), "line 13"),
        ("SF:a.c\nend_of_record", "no line"),
        (COBERTURA[:-20], "not valid XML"),
        ('<!DOCTYPE c [<!ENTITY a "b">]><coverage line-rate="1">&a;</coverage>', "entities"),
        ('<coverage line-rate="1">' + "<a>" * 40, "nesting"),
    ],
)
def test_a_damaged_report_is_refused(text, message):
    with pytest.raises(HoldpaceError, match=message):
        read(text)


def test_a_diff_that_is_none_is_refused():
    Path("words").write_text("no diff")
    for diff, message in (("words", "not a unified diff"), ("absent", "neither a file nor a revision")):
        with pytest.raises(HoldpaceError, match=message):
            report(LCOV, LCOV, "--diff", diff)
    with pytest.raises(HoldpaceError, match="LCOV or Cobertura"):
        report(LCOV, "name,fps\na,1", "--diff", "words")


@given(st.sampled_from([LCOV, COBERTURA, DIFF]), st.data(), st.text('\n\0,:"<>&@+-\\9é', max_size=3))
def test_no_damage_ends_in_a_traceback(text, data, noise):
    at = data.draw(st.integers(0, len(text)))
    damaged = text[:at] + noise + text[at + data.draw(st.integers(0, 20)) :]
    Path("diff").write_text(damaged)
    with suppress(HoldpaceError):
        changed_lines("diff", Limits.load()) if text == DIFF else read(damaged)


def test_the_layout_has_a_line_for_every_row_though_a_report_shows_few():
    comparison = compare_runs(read(lcov(a="10", b="1")), read(lcov(a="11", b="1")))
    report = lay_out(comparison)
    assert sum(len(section.lines) for section in report.sections) == len(comparison.rows) == 3
    assert [line.test for section in report.printed_sections for line in section.lines] == [
        "all lines",
        "src/a.c",
    ]


def test_convert_takes_a_diff_for_coverage_alone():
    write_files(Path(), {"head": lcov(a="1101"), "diff": DIFF, "table": "benchmark,time (s)\na,1"})
    assert "changed lines" in CliRunner().invoke(convert.app, ["head", "--diff", "diff"]).stdout
    with pytest.raises(HoldpaceError, match="--diff needs an LCOV"):
        read_runs("table", diff="diff")
