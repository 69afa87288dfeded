import pytest

from holdpace_runners.checking.planted_races import PLANTED, Halves
from holdpace_runners.devices.kernels import ADD_ONE
from holdpace_runners.executor.checker import find_race
from holdpace_runners.executor.plan import Plan
from holdpace_runners.executor.schedule import NULL, Do, Record, Schedule, Wait
from holdpace_runners.models.executor_benchmarks import launch_elementwise


@pytest.mark.parametrize(
    ("fault", "first", "second", "buffer", "words"),
    [
        ("unordered read-back", "gelu", "copy y1 to output", "y1", "on the null stream reads them"),
        (
            "unordered upload",
            "gelu",
            "copy input to x1",
            "x0",
            "on the null stream writes them, reused as 'x1',",
        ),
        ("missing wait", "copy input to x1", "gelu", "x1", "on stream 1 writes bytes 0 to 32"),
        ("buffer reused too early", "gelu", "copy input to x1", "x0", "reused as 'x1'"),
    ],
)
def test_a_planted_fault_is_named_with_its_steps_and_its_buffer(fault, first, second, buffer, words):
    race = find_race(PLANTED[fault](Halves(8), False).plan)
    assert (race.first, race.second, race.buffer) == (first, second, buffer)
    assert words in str(race)
    assert find_race(PLANTED[fault](Halves(8), True).plan) is None


@pytest.mark.parametrize(("second_start", "races"), [(4, False), (3, True)])
def test_only_overlapping_bytes_race(second_start, races):
    plan = Plan()
    data = plan.buffer("data", 8)
    left, right = (launch_elementwise(plan, ADD_ONE, part) for part in (data[:4], data[second_start:]))
    assert (find_race(Schedule([Do(left, 0), Do(right, 1)])) is not None) == races


def test_the_host_must_not_read_an_output_or_write_an_input_that_is_in_flight():
    plan = Plan()
    host, data = plan.pinned("host", 8), plan.buffer("data", 8)
    for step, second in (
        (plan.copy(host, data), "reading the outputs"),
        (plan.copy(data, host), "writing the next inputs"),
    ):
        assert find_race(Schedule([Do(step, 1)])).second == second
        assert find_race(Schedule([Do(step, 1), Record(0, 1), Wait(0, 0)])) is None
        assert find_race(Schedule([Do(step, NULL)])) is None, "a plain copy blocks the host"


def test_the_next_launch_must_not_overwrite_what_this_one_still_reads():
    plan = Plan()
    host, x, y = plan.pinned("host", 8), plan.buffer("x", 8), plan.buffer("y", 8)
    one_launch = [Do(plan.copy(x, host), 1), Record(0, 1), Wait(0, 0), Do(plan.copy(y, x), 0)]
    race = find_race(Schedule(one_launch))
    assert race.buffer == "x"
    assert "in the next launch" in str(race)
    assert find_race(Schedule([Record(1, 0), Wait(1, 1), *one_launch])) is None


def test_a_wait_before_its_record_orders_nothing():
    plan = Plan()
    data = plan.buffer("data", 8)
    first, second = (launch_elementwise(plan, ADD_ONE, data) for _ in range(2))
    assert find_race(Schedule([Do(first, 1), Wait(0, 0), Record(0, 1), Do(second, 0)])).buffer == "data"
