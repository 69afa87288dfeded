"""Where runs go: a file, standard output, the service."""

import os
import sys
from pathlib import Path

from holdpace.client import Client, ClientSettings
from holdpace.errors import HoldpaceError
from holdpace.files import naming, write_text
from holdpace.placing import for_upload
from holdpace.schema import Run
from holdpace.settings import data_folder


class Recorder:
    """Made before measuring, so that a run which could not be recorded is not measured first."""

    def __init__(self, run: Run, output: Path | None) -> None:
        self.client = Client.from_environment() if ClientSettings.load().url else None
        self._file = output
        self._saved: list[Run] = []
        if self.client:
            for_upload(run)
        if output:
            require_writable(output)

    def save(self, run: Run) -> None:
        """One run a line, in the chosen file or else in the user's data folder."""
        name = f"{run.measured_at:%Y%m%d-%H%M%S}-{run.digest().hex()[:8]}.json"
        self._file = self._file or data_folder() / "runs" / name
        self._saved.append(run)
        write_text(self._file, "".join(each.to_json() + "\n" for each in self._saved))
        print(f"Saved as {self._file}", file=sys.stderr)

    def upload(self, run: Run) -> None:
        """If there is a service. A run that it does not take is kept."""
        if self.client is None:
            return
        try:
            self.client.upload(for_upload(run))
        except HoldpaceError as error:
            if not any(run is each for each in self._saved):
                self.save(run)
            raise HoldpaceError(
                f"{error}\nThe run is kept. Send it with: holdpace upload {self._file}"
            ) from error
        print(f"Uploaded. The comparison: {self.client.comparison_page(for_upload(run))}", file=sys.stderr)


def require_writable(file: Path) -> None:
    with naming(file):
        if file.is_dir():
            raise HoldpaceError("is a folder")
        file.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(file if file.exists() else file.parent, os.W_OK):
            raise HoldpaceError("cannot be written")
