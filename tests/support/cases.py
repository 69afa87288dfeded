"""Cases of a suite, loaded and checked within the test's own process, which spares it the imports."""

import textwrap
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name

from holdpace_runners.checking.gate import check_case
from holdpace_runners.engines import ENGINES
from holdpace_runners.measuring.lanes import Lanes
from holdpace_runners.suite.loading import load_suite


def cases_of(folder, suite, device="cpu"):
    (folder / "holdpace.toml").write_text(textwrap.dedent(suite))
    return load_suite(folder / "holdpace.toml", device).cases


@contextmanager
def started(case, device, workload=None):
    workload = workload or resolve_name(ENGINES[case.params["engine"]].load)(case, device)
    with ExitStack() as scope:
        lanes = Lanes(workload, device, case.params["streams"], scope)
        lanes.start(graph=case.params["mode"] == "graph")
        yield lanes


def checked(case, device, workload=None):
    """The workload, once it has passed the check. Raises CaseError if it does not."""
    with started(case, device, workload) as lanes:
        check_case(lanes, case)
        return lanes.workload
