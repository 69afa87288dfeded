"""The accuracy scripts, on a small synthetic history whose right scores are plain."""

import json
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from holdpace import HoldpaceError

RATES = np.random.default_rng(0).lognormal(5, 0.002, 50).round(3).tolist()
DAYS = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(day) for day in range(len(RATES))]
RUNS = [(f"{0xABC0000 + number:x}", DAYS[number], rate) for number, rate in enumerate(RATES)]


def as_csv(runs):
    lines = [f"{commit},{day.isoformat()},decode,{rate}" for commit, day, rate in runs]
    return "\n".join(["commit,date,benchmark,rate (tokens/s)", *lines])


def as_nyrkio(runs):
    results = [
        {
            "timestamp": day.timestamp(),
            "metrics": [{"name": "decode", "value": rate, "unit": "tokens/s"}],
            "attributes": {"git_commit": [commit]},
        }
        for commit, day, rate in runs
    ]
    return json.dumps(results[::-1])


def as_data_js(runs):
    entries = [
        {
            "commit": {"id": commit},
            "date": day.timestamp() * 1000,
            "tool": "customBiggerIsBetter",
            "benches": [{"name": "decode", "value": rate, "unit": "tokens/s"}],
        }
        for commit, day, rate in runs
    ]
    return "window.BENCHMARK_DATA = " + json.dumps({"entries": {"Benchmark": entries}})


@pytest.fixture
def read(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")

    def read_text(text):
        (tmp_path / "engine").write_text(text)
        return import_module("accuracy_support.histories").read_history(tmp_path / "engine")

    return read_text


@pytest.mark.parametrize("form", [as_csv, as_nyrkio, as_data_js])
def test_each_published_form_gives_the_same_series(read, form):
    [series] = read(form(RUNS)).series
    assert series.values.tolist() == RATES
    assert series.higher_is_better
    with pytest.raises(HoldpaceError, match="name a longer history"):
        read(form(RUNS[:10]))


def test_a_quiet_history_raises_no_alarm_and_shows_every_large_slowdown(read, capsys):
    histories = [read(as_csv(RUNS))]
    import_module("history_accuracy").report_histories(histories)
    import_module("change_accuracy").report_histories(histories)
    printed = capsys.readouterr().out
    assert "| engine | 1 | 0 of 18 |" in printed
    assert "| Noise under 1%: 10% found | 18 |" + " 100% |" * 7 in printed
    assert "| Steps of 10% found | 100% |" in printed
    assert "| Changes per 1,000 points with none planted | 0.0 |" in printed


def test_a_replay_finds_a_step_only_if_one_is_planted(read):
    [series] = read(as_csv(RUNS)).series
    delays = import_module("alert_accuracy").delays
    assert list(delays([series], first_slow=44, step=0.1)) == [0]
    assert delays([series], first_slow=44, step=0) == {}


@pytest.mark.usefixtures("read")
def test_the_recording_shows_a_planted_slowdown_in_its_row_alone():
    pairs = import_module("pairs_accuracy")
    times, modes = pairs.read_recording()
    assert times.shape == (10, 2, 18, 12)
    row = modes.index("graph")
    drawn = pairs.draw_pairs(times, np.random.default_rng(0))
    assert np.flatnonzero(pairs.our_flags(pairs.with_slow_head(drawn, row, 0.1))).tolist() == [row]
