"""One side of a comparison: a revision, checked out and built, in an environment."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import JsonValue

from holdpace.errors import HoldpaceError
from holdpace.git import Revision, ask
from holdpace.schema import Measurement
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.environment import describe_environment
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.build import build
from holdpace_runners.paired.checkouts import Checkout, Checkouts
from holdpace_runners.paired.python_layout import own_packages
from holdpace_runners.paired.suite_choice import local_suite
from holdpace_runners.process.confinement import current_confinement
from holdpace_runners.process.supervisor import Process
from holdpace_runners.suite.cases import Origin, SuiteCase
from holdpace_runners.suite.loader import SUITE_FILE, LoadedSuite

_PROBE_TIMEOUT = 120


@dataclass(frozen=True)
class SideSetup:
    """How a side's processes differ from this one: another Python, other environment variables."""

    python: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def all_variables(self) -> dict[str, str]:
        """The variables, with the side's Python first on `PATH` for the build and for commands."""
        if self.python is None:
            return dict(self.variables)
        path = self.variables.get("PATH", os.environ.get("PATH", os.defpath))
        return {**self.variables, "PATH": f"{Path(self.python).parent}{os.pathsep}{path}"}


@dataclass(frozen=True)
class Side:
    """A revision that is ready to be measured. A `setup_failure`, such as the build's, fails every case."""

    revision: Revision
    suite: LoadedSuite
    environment: dict[str, JsonValue]
    setup_failure: Measurement | None


class Workspace:
    """A repository, with the options that hold for all of its revisions. It turns revisions into sides.

    Without `checkouts` it is the repository of the current folder.
    """

    def __init__(
        self,
        suite_file: Path | None,
        device: DeviceInfo,
        seed: int,
        scope: ExitStack,
        say: Callable[[str], object],
        checkouts: Checkouts | None = None,
    ) -> None:
        top = checkouts.repository if checkouts else ask(Path.cwd(), "rev-parse", "--show-toplevel")
        if not top:
            raise HoldpaceError("this command compares commits: run it inside a git repository")
        self.tree, self.device = Path(top).resolve(), device
        self._suite_file, self._seed, self._say = suite_file, seed, say
        self._is_working_tree = checkouts is None
        self._checkouts = checkouts or Checkouts(self.tree, scope)
        self._packages_by_checkout: dict[Path, dict[str, Path]] = {}
        start = (suite_file.absolute().parent if suite_file else Path.cwd()).resolve()
        in_tree = start.is_relative_to(self.tree) and (suite_file or SUITE_FILE.exists())
        # Where the suite's paths start, from the top of the repository.
        self._suite_folder = start.relative_to(self.tree) if in_tree else Path()

    def side(self, revision: Revision, setup: SideSetup, borrow_from: Revision) -> Side:
        """Check out and build a revision, with its own suite, `borrow_from`'s or the working tree's."""

        def suite_files() -> Iterator[Path]:
            # A generator, so that the other revision is checked out only if it is needed.
            for each in (revision, borrow_from):
                yield self.checkout(each, setup).folder / self._suite_folder / SUITE_FILE
            yield self.tree / self._suite_folder / SUITE_FILE

        top = self.checkout(revision, setup).folder
        suite = local_suite(self._suite_file, suite_files(), self.device.kind, revision, top)
        return self.side_with_suite(revision, setup, suite)

    def checkout(self, revision: Revision, setup: SideSetup) -> Checkout:
        """Check a revision out. After this, making its side for the first time does not run git."""
        environment = repr((setup.python or sys.executable, setup.variables))
        checkout = self._checkouts.get(revision.commit, environment)
        if checkout.folder not in self._packages_by_checkout:
            packages = own_packages(self.tree, revision.commit, checkout.folder)
            self._packages_by_checkout[checkout.folder] = packages
        return checkout

    def side_with_suite(self, revision: Revision, setup: SideSetup, suite: LoadedSuite) -> Side:
        """Check out and build a revision, with a copy of `suite` whose paths start in the checkout."""
        checkout = self.checkout(revision, setup)
        root = checkout.folder / self._suite_folder
        environment = self._environment(setup, checkout.folder)

        def build_here() -> Measurement | None:
            self._say(f"Building {revision.commit[:12]} {revision.subject}")
            root.mkdir(parents=True, exist_ok=True)
            return build(suite.build, root, setup.all_variables())

        build_failure = None
        if suite.build:
            build_failure = checkout.build_once(f"{self._suite_folder}: {suite.build}", build_here)
        root.mkdir(parents=True, exist_ok=True)
        cases = [self._case_in(checkout.folder, case, setup) for case in suite.cases]
        return Side(revision, replace(suite, root=root, cases=cases), environment, build_failure)

    def _case_in(self, checkout: Path, original: SuiteCase, setup: SideSetup) -> SuiteCase:
        """A copy of a case that runs in a checkout and imports that checkout's code."""
        packages = self._packages_by_checkout[checkout]
        case = original.model_copy(update={"root": checkout / self._suite_folder})
        case.seed, case.interpreter, case.variables = self._seed, setup.python, setup.all_variables()
        case.origin = Origin(checkout=checkout.resolve(), working_tree=self.tree, packages=list(packages))
        case.suite_file = self._suite_file
        # An editable install puts folders of the working tree on the path. The matching paths in the
        # checkout must come before them.
        on_path = (Path(entry).resolve() for entry in sys.path if entry and not entry.startswith(sys.prefix))
        matching_paths = [
            checkout / entry.relative_to(self.tree) for entry in on_path if entry.is_relative_to(self.tree)
        ]
        folders = dict.fromkeys([case.root, case.root / "src", *matching_paths, *packages.values()])
        case.python_path = [*case.python_path, *(str(folder) for folder in folders if folder.is_dir())]
        if self._is_working_tree:
            self._use_untracked_model_files(case)
        return case

    def _use_untracked_model_files(self, case: SuiteCase) -> None:
        """Point a case at the working tree's model files where git does not hold them."""
        for key in ("onnx", "weights"):
            name = getattr(case.definition, key)
            if name and not (case.root / name).exists():
                file = self.tree / self._suite_folder / name
                if file.exists() and not ask(self.tree, "ls-files", "--", str(file)):
                    case.definition = case.definition.model_copy(update={key: str(file)})

    def _environment(self, setup: SideSetup, folder: Path) -> dict[str, JsonValue]:
        """Describe the driver and libraries as a side's processes see them."""
        if setup == SideSetup() and not current_confinement().wrapper:
            return describe_environment(self.device)
        python = setup.python or sys.executable
        command = [python, "-P", "-m", "holdpace_runners.environment", self.device.kind]
        try:
            with Process(command, folder, _PROBE_TIMEOUT, variables=setup.all_variables()) as probe:
                if probe.wait():
                    raise probe.failure()
        except CaseError as error:
            raise HoldpaceError(
                f"holdpace must be installed and work in both environments: {error}"
            ) from error
        [line] = (line for line in probe.log().splitlines() if line.startswith('{"device"'))
        found: dict[str, JsonValue] = json.loads(line)
        return found | {f"${name}": value for name, value in setup.variables.items()}
