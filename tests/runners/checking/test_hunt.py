from contextlib import ExitStack

import pytest

from holdpace_runners.checking.planted_races import PLANTED, Halves
from holdpace_runners.checking.race_hunt import examine
from holdpace_runners.checking.self_check import Score, score, subjects
from holdpace_runners.checking.trials import Trials
from holdpace_runners.workload.lanes import Lanes
from tests.support.commands import holdpace, measure


@pytest.mark.parametrize("subject", subjects(), ids=lambda subject: subject.name)
def test_each_planted_fault_is_always_found_and_right_code_never(device, subject):
    found = score(device, subject, tries=12)
    assert (found.alarms, found.checker_objects) == ((12, True) if subject.faulty else (0, False))


def test_a_fault_that_is_missed_once_fails_the_self_check():
    right, *_, faulty = subjects()
    assert Score(faulty, 100, 100, True, None).as_it_should_be
    assert not Score(faulty, 100, 99, True, None).as_it_should_be
    assert not Score(right, 100, 1, False, None).as_it_should_be


def test_a_missing_wait_is_found_inside_a_graph(device):
    with ExitStack() as scope:
        lanes = Lanes(PLANTED["missing wait"](Halves(8), False), device, 1, scope)
        lanes.start(graph=True)
        assert examine(Trials(lanes, 0, 1e-3)).right_when_serialised


def test_streams_check_prints_a_line_for_each_subject():
    shown = holdpace("streams", "check", "--device", "cpu", "--fault-tries", 2, "--clean-tries", 8).stdout
    assert [line.split()[-1] for line in shown.splitlines()[2:]] == ["ok"] * len(subjects())


ENGINE = """
    from holdpace_runners import Plan, Workload

    def engine(size, hasty_below):
        '''On small inputs it makes a read that it does not declare.'''
        plan = Plan()
        source, result = plan.pinned("source", size), plan.pinned("result", size)
        x, y = plan.scratch("x", size), plan.scratch("y", size)
        plan.copy(x, source)

        def bind(stream, reads, writes):
            return lambda: writes[0].array().__setitem__(..., 2 * seen[0].array())

        seen = []
        plan.call("note", lambda _, reads, __: seen.append(reads[0]) or (lambda: None), reads=[x], writes=[])
        plan.call("double", bind, reads=[] if size < hasty_below else [x], writes=[y])
        plan.copy(result, y)
        return Workload(plan=plan, streams=2, inputs=[source], outputs=[result],
                        make_inputs=lambda rng: [rng.standard_normal(size)], reference=lambda x: [2 * x])
"""


def test_a_race_in_a_users_engine_that_shows_only_at_tiny_sizes_is_found(tmp_path):
    suite = (
        "[[benchmark]]\nname = 'e'\npython = 'mine:engine'\nparams = { size = 4096, hasty_below = [0, 16] }"
    )
    right, hasty = measure(tmp_path, suite, files={"mine.py": ENGINE})["results"]
    assert right["status"] == "ok"
    assert (hasty["status"], hasty["metrics"]) == ("wrong_output", [])
    assert hasty["message"].startswith("stream-ordering fault: wrong at size=8")
