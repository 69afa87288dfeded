"""One side of a comparison: a revision, checked out and built, in an environment."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import JsonValue

from holdpace.errors import HoldpaceError
from holdpace.git import Revision, ancestors, ask, require_revision
from holdpace.schema import Measurement
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.environment import describe_environment
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.build import build
from holdpace_runners.paired.checkouts import Checkout, Checkouts
from holdpace_runners.paired.dependencies import Versions, read_versions, recording_versions
from holdpace_runners.paired.outside_installs import keeping_installs, listing_programs
from holdpace_runners.paired.python_layout import PythonLayout, read_layout
from holdpace_runners.paired.rocm_releases import RocmSide, with_both_names
from holdpace_runners.paired.suite_choice import SuiteError, local_suite
from holdpace_runners.process.confinement import current_confinement
from holdpace_runners.process.supervisor import Process
from holdpace_runners.suite.cases import Origin, SuiteCase, cache_variables
from holdpace_runners.suite.loader import SUITE_FILE, LoadedSuite
from holdpace_runners.suite.sharing import describe_sampling

_PROBE_TIMEOUT = 120
# Each costs a build.
_STAND_INS = 5
# Raise it when a build has to leave more in `.holdpace`, so that the cached ones are made again.
_BUILD_RECORDS = 2
_PRINT_PATH = "import json, sys; print(json.dumps(sys.path))"
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class SideSetup:
    """How a side's processes differ from this one: another Python, other environment variables."""

    python: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def all_variables(self) -> dict[str, str]:
        """The variables, with the side's Python first on `PATH` for the build and for commands."""
        variables = with_both_names(self.variables)
        if self.python is None:
            return variables
        path = self.variables.get("PATH", os.environ.get("PATH", os.defpath))
        return {**variables, "PATH": f"{Path(self.python).parent}{os.pathsep}{path}"}


@dataclass(frozen=True)
class Side:
    """A revision that is ready to be measured. A `setup_failure`, such as the build's, fails every case."""

    revision: Revision
    suite: LoadedSuite
    environment: dict[str, JsonValue]
    setup_failure: Measurement | None
    # The id of each file's content.
    contents: Mapping[PurePosixPath, str] = field(default_factory=dict)
    versions: Versions = field(default_factory=Versions)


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
        self._layouts: dict[Path, PythonLayout] = {}
        start = (suite_file.absolute().parent if suite_file else Path.cwd()).resolve()
        in_tree = start.is_relative_to(self.tree) and (suite_file or SUITE_FILE.exists())
        # Where the suite's paths start, from the top of the repository.
        self._suite_folder = start.relative_to(self.tree) if in_tree else Path()

    def side(
        self, revision: Revision, setup: SideSetup, borrow_from: Revision, *, is_base: bool = False
    ) -> Side:
        """Check out and build a revision, with its own suite, `borrow_from`'s or the working tree's."""
        top = self.checkout(revision, setup).folder
        files = self._suite_files(revision, setup, borrow_from)
        suite = local_suite(self._suite_file, files, self.device.kind, revision, top)
        return self.side_with_suite(revision, setup, suite, is_base=is_base)

    def sides_before(self, base: Revision, setup: SideSetup) -> Iterator[Side]:
        """The commits just before a base, nearest first, each built when it is asked for."""
        for revision in self.revisions_before(base):
            with suppress(SuiteError):
                yield self.side(revision, setup, borrow_from=base, is_base=True)

    def revisions_before(self, base: Revision) -> Iterator[Revision]:
        """The few commits that may stand in for a base on which a case is broken, nearest first."""
        for commit in ancestors(self.tree, base.commit, _STAND_INS):
            yield require_revision(self.tree, commit)

    def require_suite(self, base: Revision, head: Revision) -> None:
        """Raise if two commits would be compared by the built-in suite, which would pass any change."""
        file = self._suite_folder / SUITE_FILE
        if base.commit == head.commit or self._suite_file or (self.tree / file).exists():
            return
        if not any(ask(self.tree, "ls-tree", each.commit, "--", str(file)) for each in (base, head)):
            raise HoldpaceError(
                f"neither commit has a {SUITE_FILE}, and the built-in suite calls none of their code: "
                "add one, or give --suite. To compare two environments with it, give one revision twice"
            )

    def _suite_files(self, revision: Revision, setup: SideSetup, borrow_from: Revision) -> Iterator[Path]:
        """Where a revision's suite may be. The other revision is checked out only if it is needed."""
        for each in (revision, borrow_from):
            yield self.checkout(each, setup).folder / self._suite_folder / SUITE_FILE
        yield self.tree / self._suite_folder / SUITE_FILE

    def checkout(self, revision: Revision, setup: SideSetup) -> Checkout:
        """Check a revision out. After this, making its side for the first time does not run git."""
        environment = repr((setup.python or sys.executable, setup.variables))
        checkout = self._checkouts.get(revision.commit, environment)
        if checkout.folder not in self._layouts:
            self._layouts[checkout.folder] = read_layout(self.tree, revision.commit, checkout.folder)
        return checkout

    def side_with_suite(
        self, revision: Revision, setup: SideSetup, suite: LoadedSuite, *, is_base: bool = False
    ) -> Side:
        """Check out and build a revision, with a copy of `suite` whose paths start in the checkout.

        A base whose build fails gets a second try, because nothing can pass without it.
        """
        checkout = self.checkout(revision, setup)
        root, layout = checkout.folder / self._suite_folder, self._layouts[checkout.folder]
        environment = self._environment(setup, checkout.folder)

        def build_here() -> Measurement | None:
            self._say(f"Building {revision.commit[:12]} {revision.subject}")
            root.mkdir(parents=True, exist_ok=True)
            # A side with a setup of its own may well have a place of its own to install into.
            shares_places = setup == SideSetup() and not current_confinement().wrapper
            import_path = self._outside_import_path(setup, root)
            variables = cache_variables(checkout.folder.resolve()) | setup.all_variables()
            with (
                keeping_installs(layout, import_path),
                listing_programs(checkout.folder, root, suite.cases if shares_places else []),
                recording_versions(checkout.folder, import_path if shares_places else []),
            ):
                failure = build(suite.build, root, variables)
                if is_base and failure and failure.status != "timeout":
                    self._say(f"Building it again, as {failure.message}")
                    failure = build(suite.build, root, variables)
            layout.link_built_files()
            return failure

        build_failure = None
        if suite.build:
            build_failure = checkout.build_once(
                f"{_BUILD_RECORDS} {self._suite_folder}: {suite.build}", build_here
            )
        root.mkdir(parents=True, exist_ok=True)
        place = {
            "root": root,
            "seed": self._seed,
            "suite_file": self._suite_file,
            "interpreter": setup.python,
            "variables": self._variables_in(checkout.folder, setup),
            "origin": self._origin(layout, root, is_built=bool(suite.build)),
        }
        cases = [case.model_copy(update=place) for case in suite.cases]
        if self._is_working_tree:
            for case in cases:
                self._use_untracked_model_files(case)
        environment |= describe_sampling(cases)
        suite = replace(suite, root=root, cases=cases)
        versions = read_versions(checkout.folder)
        return Side(revision, suite, environment, build_failure, layout.contents, versions)

    def record_hip_libraries(self, side: Side, setup: SideSetup) -> RocmSide:
        """Add to a side's environment the files of the HIP runtimes that its processes load."""
        arguments = ["-m", "holdpace_runners.paired.rocm_releases"]
        side.environment.update(self._ask_python(setup, side.suite.root, arguments, '{"hip_library"'))
        return RocmSide(side.revision.commit, setup.python, setup.variables, side.environment)

    def _origin(self, layout: PythonLayout, root: Path, *, is_built: bool) -> Origin:
        """Where a side imports from: first what its build installed, and only then its source."""
        built = layout.built_folders() if is_built else []
        # An editable install puts folders of the working tree on the path.
        on_path = (entry for entry in sys.path if not entry.startswith(sys.prefix))
        matching = self._matching_paths(on_path, layout.checkout)
        folders = dict.fromkeys([*built, root, root / "src", *matching, *layout.packages.values()])
        return Origin(
            checkout=layout.checkout.resolve(),
            working_tree=self.tree,
            packages=list(layout.packages),
            folders=[str(folder) for folder in folders if folder.is_dir()],
        )

    def _variables_in(self, checkout: Path, setup: SideSetup) -> dict[str, str]:
        """A side's variables. It finds programs and libraries in its checkout before the working tree's."""
        variables = setup.all_variables()
        for name in _SEARCH_PATHS:
            value = variables.get(name, current_confinement().inherited.get(name, ""))
            # A folder that the user gave to one side is what is being compared.
            entries = [] if name in setup.variables or setup.python else value.split(os.pathsep)
            if matching := self._matching_paths(entries, checkout):
                variables[name] = os.pathsep.join([*map(str, matching), value])
        return variables

    def _matching_paths(self, entries: Iterable[str], checkout: Path) -> list[Path]:
        """The checkout's own folder for each entry of a search path that lies in the working tree."""
        resolved = (Path(entry).resolve() for entry in entries if entry)
        inside = (
            checkout / path.relative_to(self.tree) for path in resolved if path.is_relative_to(self.tree)
        )
        return [folder for folder in inside if folder.is_dir()]

    def _outside_import_path(self, setup: SideSetup, folder: Path) -> list[Path]:
        """The folders that a side's Python imports from, and that its build may thus install into."""
        if current_confinement().wrapper:
            return []
        entries = sys.path
        if setup != SideSetup():
            entries = self._ask_python(setup, folder, ["-c", _PRINT_PATH], '["')
        paths = (Path(entry).resolve() for entry in entries if entry)
        return [path for path in dict.fromkeys(paths) if path != self.tree]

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
        arguments = ["-m", "holdpace_runners.environment", self.device.kind]
        found: dict[str, JsonValue] = self._ask_python(setup, folder, arguments, '{"device"')
        return found | {f"${name}": value for name, value in setup.variables.items()}

    def _ask_python(self, setup: SideSetup, folder: Path, arguments: list[str], start: str) -> Any:
        """Run a side's Python, and read the line of JSON that begins with `start`."""
        command = [setup.python or sys.executable, "-P", *arguments]
        try:
            with Process(command, folder, _PROBE_TIMEOUT, variables=setup.all_variables()) as probe:
                if probe.wait():
                    raise probe.failure()
        except CaseError as error:
            raise HoldpaceError(
                f"holdpace must be installed and work in both environments: {error}"
            ) from error
        [line] = (line for line in probe.log().splitlines() if line.startswith(start))
        return json.loads(line)
