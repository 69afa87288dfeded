"""One side of a comparison: a revision, checked out and built, in an environment."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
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
from holdpace_runners.process.confinement import current_confinement
from holdpace_runners.process.supervisor import Process
from holdpace_runners.suite.cases import Origin, SuiteCase
from holdpace_runners.suite.loader import SUITE_FILE, LoadedSuite, load_suite

_PROBE_TIMEOUT = 120


class SuiteError(HoldpaceError):
    """A revision's suite file cannot be read."""


@dataclass(frozen=True)
class Setting:
    """How a side's processes differ from this one: another Python, other environment variables."""

    python: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def all_variables(self) -> dict[str, str]:
        """That Python comes first on the path, for the build and for commands."""
        if self.python is None:
            return dict(self.variables)
        path = self.variables.get("PATH", os.environ.get("PATH", os.defpath))
        return {**self.variables, "PATH": f"{Path(self.python).parent}{os.pathsep}{path}"}


@dataclass(frozen=True)
class Side:
    """`unbuilt` is the failure of the build, if it failed."""

    revision: Revision
    suite: LoadedSuite
    environment: dict[str, JsonValue]
    setup_failure: Measurement | None


class Workspace:
    """A repository, with the options that hold for all of its revisions. By default, the one we are in."""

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
        self._is_working_tree, self._packages = checkouts is None, dict[Path, dict[str, Path]]()
        self._checkouts = checkouts or Checkouts(self.tree, scope)
        start = (suite_file.absolute().parent if suite_file else Path.cwd()).resolve()
        in_tree = start.is_relative_to(self.tree) and (suite_file or SUITE_FILE.exists())
        self._folder = start.relative_to(self.tree) if in_tree else Path()

    def side(self, revision: Revision, setting: Setting, suite_of: Revision) -> Side:
        """A revision without a suite file borrows that of `suite_of`, or else the working tree's."""
        checkout = self.checkout(revision, setting)
        root = checkout.folder / self._folder

        def suite_files() -> Iterator[Path]:
            yield root / SUITE_FILE
            yield self.checkout(suite_of, setting).folder / self._folder / SUITE_FILE
            yield self.tree / self._folder / SUITE_FILE

        file = self._suite_file or next((each for each in suite_files() if each.exists()), None)
        try:
            suite = load_suite(file, self.device.kind, root)
        except HoldpaceError as error:
            # The checkout's place in the cache would tell the reader nothing.
            cause = str(error).removeprefix(f"{checkout.folder}{os.sep}")
            raise SuiteError(f"at {revision.commit[:12]}: {cause}") from error
        return self.side_with(revision, setting, suite)

    def checkout(self, revision: Revision, setting: Setting) -> Checkout:
        """After this, making the revision's side for the first time asks git nothing."""
        environment = repr((setting.python or sys.executable, setting.variables))
        checkout = self._checkouts.get(revision.commit, environment)
        if checkout.folder not in self._packages:
            self._packages[checkout.folder] = own_packages(self.tree, revision.commit, checkout.folder)
        return checkout

    def side_with(self, revision: Revision, setting: Setting, suite: LoadedSuite) -> Side:
        """For a suite that was loaded with its root in this revision's checkout."""
        checkout, root = self.checkout(revision, setting), suite.root
        packages = self._packages[checkout.folder]
        environment = self._environment(setting, checkout.folder)

        def build_here() -> Measurement | None:
            self._say(f"Building {revision.commit[:12]} {revision.subject}")
            root.mkdir(parents=True, exist_ok=True)
            return build(suite.build, root, setting.all_variables())

        unbuilt = checkout.build_once(f"{self._folder}: {suite.build}", build_here) if suite.build else None
        root.mkdir(parents=True, exist_ok=True)
        for case in suite.cases:
            self._settle(case, checkout.folder, packages, setting)
        return Side(revision, suite, environment, unbuilt)

    def _settle(self, case: SuiteCase, checkout: Path, packages: dict[str, Path], setting: Setting) -> None:
        """Make a case use its checkout's code, and the working tree's model files that git does not hold."""
        case.seed, case.interpreter, case.variables = self._seed, setting.python, setting.all_variables()
        case.origin = Origin(checkout=checkout.resolve(), working_tree=self.tree, packages=list(packages))
        case.suite_file = self._suite_file
        # An editable install puts folders of the working tree on the path. Their twins go before them.
        on_path = (Path(entry).resolve() for entry in sys.path if entry and not entry.startswith(sys.prefix))
        twins = [
            checkout / entry.relative_to(self.tree) for entry in on_path if entry.is_relative_to(self.tree)
        ]
        folders = dict.fromkeys([case.root, case.root / "src", *twins, *packages.values()])
        case.python_path = [*case.python_path, *(str(folder) for folder in folders if folder.is_dir())]
        for key in ("onnx", "weights") if self._is_working_tree else ():
            named = getattr(case.definition, key)
            own = self.tree / self._folder / (named or "")
            absent = named and not (case.root / named).exists()
            if absent and own.exists() and not ask(self.tree, "ls-files", "--", str(own)):
                case.definition = case.definition.model_copy(update={key: str(own)})

    def _environment(self, setting: Setting, folder: Path) -> dict[str, JsonValue]:
        if setting == Setting() and not current_confinement().wrapper:
            return describe_environment(self.device)
        command = [
            setting.python or sys.executable,
            "-P",
            "-m",
            "holdpace_runners.environment",
            self.device.kind,
        ]
        try:
            with Process(command, folder, _PROBE_TIMEOUT, variables=setting.all_variables()) as probe:
                if probe.wait():
                    raise probe.failure()
        except CaseError as error:
            raise HoldpaceError(
                f"holdpace must be installed and work in both environments: {error}"
            ) from error
        [line] = (line for line in probe.log().splitlines() if line.startswith('{"device"'))
        found: dict[str, JsonValue] = json.loads(line)
        return found | {f"${name}": value for name, value in setting.variables.items()}
