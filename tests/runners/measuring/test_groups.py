"""The sweep and the paired run, with a sampler that puts all cases in one group."""

from datetime import UTC, datetime

import pytest

from holdpace.git import Revision
from holdpace.schema import Conditions
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring import samplers
from holdpace_runners.measuring.samplers.base import Sampler, sample_each
from holdpace_runners.measuring.samples import Reading, Sample
from holdpace_runners.measuring.sweep import Sweep
from holdpace_runners.paired.experiment import Experiment, StoppingRule
from holdpace_runners.paired.sides import Side
from holdpace_runners.suite.loader import LoadedSuite
from tests.support.cases import cases_of

NAMES = ["steady", "crashes", "hot"]
SUITE = "".join(f"[[benchmark]]\nname = '{name}'\ncommand = ['true']\n" for name in NAMES)


@pytest.fixture
def calls(monkeypatch):
    """The sampler's calls. `crashes` fails on the head, and the first sample of `hot` is disturbed."""
    calls, causes = [], ["heat"]

    def take(case):
        if (case.benchmark, case.root.name) == ("crashes", "head"):
            raise CaseError("crash", "it crashed")
        disturbed = causes.pop() if case.benchmark == "hot" and causes else None
        return Sample({"rate": Reading(1, "1/s", "higher")}, Conditions(disturbed=disturbed))

    class OneGroup(Sampler):
        def group_key(self, case):
            return "all"

        def sample(self, group, *, check, trace=None):
            calls.append((group[0].root.name, [case.benchmark for case in group], check))
            return sample_each(group, take)

        def close(self):
            calls.append("closed")

    monkeypatch.setattr(samplers, "_sampler_class", lambda _: OneGroup)
    return calls


def side(folder):
    folder.mkdir()
    revision = Revision(folder.name.encode().hex() * 5, "main", [], datetime(2025, 1, 1, tzinfo=UTC), "")
    return Side(revision, LoadedSuite(folder, None, cases_of(folder, SUITE), [], 1), {}, None)


def test_a_sweep_drops_a_failed_case_from_its_group_and_retakes_only_a_disturbed_one(calls, tmp_path):
    cases = side(tmp_path / "head").suite.cases
    cases[2].samples = 2
    results = Sweep(cases).measure()
    assert calls == [
        ("head", NAMES, True),
        ("head", ["hot"], True),
        ("head", ["steady", "hot"], False),
        ("head", ["steady"], False),
        "closed",
    ]
    assert [(each.benchmark, each.status) for each in results] == list(
        zip(NAMES, ["ok", "crash", "ok"], strict=True)
    )
    assert [each.retaken for each in results[2].conditions] == [1, 0]


def test_a_groups_sides_alternate_and_each_case_keeps_whole_pairs(calls, tmp_path, cpu):
    base, head = side(tmp_path / "base"), side(tmp_path / "head")
    experiment = Experiment(base, head, head.suite.cases, cpu.info, StoppingRule(2, 600))
    experiment.measure(lambda *_: None)
    assert calls == [
        ("base", NAMES, True),
        ("head", NAMES, True),
        ("base", ["crashes", "hot"], True),
        ("head", ["crashes", "hot"], True),
        *[("base", ["crashes"], True), ("head", ["crashes"], True)] * 3,
        ("head", ["steady", "hot"], False),
        ("base", ["steady", "hot"], False),
        "closed",
    ]
    steady, crashes, hot = experiment.run.results
    assert (crashes.base.status, crashes.status) == ("ok", "crash")
    assert {len(each.metrics[0].samples) for each in (steady, steady.base, hot, hot.base)} == {2}
