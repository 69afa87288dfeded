"""The versions of the Python packages that a build left outside its checkout."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

# It is kept with the build, which a later comparison may use again.
_FILE = Path(".holdpace", "versions.json")


class Versions(BaseModel):
    """Each dependency's version after a build, and the names of those that the build itself installed."""

    found: dict[str, str] = {}
    installed: list[str] = []


@contextmanager
def recording_versions(checkout: Path, import_path: Sequence[Path]) -> Iterator[None]:
    """Record the versions on the path after the block."""
    before = _versions(import_path)
    yield
    if found := _versions(import_path):
        installed = [name for name, version in found.items() if before.get(name) != version]
        (checkout / _FILE).parent.mkdir(exist_ok=True)
        (checkout / _FILE).write_text(Versions(found=found, installed=installed).model_dump_json())


def read_versions(checkout: Path) -> Versions:
    with suppress(OSError, ValueError):
        if (checkout / _FILE).is_file():
            return Versions.model_validate_json((checkout / _FILE).read_bytes())
    return Versions()


def _versions(import_path: Sequence[Path]) -> dict[str, str]:
    """The version that an import would find, for each package that was installed by name."""
    versions: dict[str, str] = {}
    for info in (info for folder in import_path for info in folder.glob("*.dist-info")):
        name, _, version = info.stem.partition("-")
        if not (info / "direct_url.json").exists():
            versions.setdefault(name, version)
    return versions
