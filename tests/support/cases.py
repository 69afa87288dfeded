"""Cases of a suite, loaded and checked within the test's own process, which spares it the imports."""

import textwrap
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name

from holdpace_runners.checking.case_check import check_case
from holdpace_runners.suite.engines import ENGINES
from holdpace_runners.suite.loader import load_suite
from holdpace_runners.workload.lanes import Lanes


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
