"""holdpace from end to end: a small git repository, a pull request that slows one model, and the verdict.

Everything goes through the `holdpace` command, in a temporary folder. Every number is measured here.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from holdpace.git import git
from holdpace_runners.devices import find_device

HOLDPACE = [sys.executable, "-m", "holdpace"]
SUITE = """\
[[benchmark]]
name = "resnet50"
model = "resnet50"
params = {{ {params} }}
config = {{ depths = [3, 4, {blocks}, 3] }}
{more}

[[benchmark]]
name = "bert-base"
model = "bert-base"
params = {{ {params}, sequence = {sequence} }}
{more}

[[benchmark]]
name = "{llama}"
model = "{llama}"
params = {{ {params}, sequence = {sequence}, phase = "decode" }}
{more}
"""
ON_A_CPU = {"params": "batch = 1", "sequence": 32, "llama": "llama-135m", "more": "hunt_races = false"}
ON_A_GPU = {
    "params": 'batch = 8, dtype = "fp16", mode = "graph"',
    "sequence": 128,
    "llama": "tinyllama",
    "more": "",
}


def make_repository(folder: Path, device: str) -> None:
    def commit(blocks: int, message: str) -> None:
        suite = SUITE.format(blocks=blocks, **(ON_A_CPU if device == "cpu" else ON_A_GPU))
        (folder / "holdpace.toml").write_text(suite)
        git(folder, "add", "holdpace.toml")
        author = ["-c", "user.name=demo", "-c", "user.email=demo@example.com", "-c", "commit.gpgsign=false"]
        git(folder, *author, "commit", "--no-verify", "--message", message)

    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    commit(6, "Measure ResNet-50, BERT and Llama")
    git(folder, "switch", "--create", "deeper-resnet")
    commit(23, "Give the ResNet 17 more blocks")


@contextmanager
def serving(folder: Path) -> Iterator[subprocess.Popen[str]]:
    port = 0
    with suppress(OSError), socket.create_server(("127.0.0.1", 8000)):
        port = 8000
    command = [*HOLDPACE, "serve", "--port", str(port)]
    with (
        (folder / "service.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as service,
    ):
        try:
            yield service
        finally:
            service.terminate()


def holdpace(*arguments: str) -> str:
    return subprocess.run(
        [*HOLDPACE, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def demonstrate(folder: Path, device: str, keep_serving: bool) -> None:
    for name in [name for name in os.environ if name.startswith("HOLDPACE_")]:
        del os.environ[name]
    os.environ["HOLDPACE_DATABASE_URL"] = f"sqlite:///{folder}/holdpace.db"
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    make_repository(folder / "engine", device)
    holdpace("project", "create", "demo", "--public")
    token = holdpace("token", "create", "--project", "demo", "--role", "upload")
    with serving(folder) as service:
        assert service.stdout
        if not (url := service.stdout.readline().strip()):
            sys.exit((folder / "service.log").read_text())
        os.environ |= {"HOLDPACE_URL": url, "HOLDPACE_TOKEN": token, "HOLDPACE_PROJECT": "demo"}

        print("A pull request gives the ResNet 17 more blocks, and leaves BERT and Llama as they are.")
        ab = ["ab", "main", "deeper-resnet", "--device", device, "--pull-request", "1", "--max-pairs", "4"]
        print("$ holdpace", *ab, flush=True)
        if subprocess.run([*HOLDPACE, *ab], cwd=folder / "engine").returncode not in (0, 1, 3):
            sys.exit("The demo could not measure.")
        page = f"{url}/projects/demo/compare?head={git(folder / 'engine', 'rev-parse', 'HEAD')[:12]}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page) as answer:
            if b"resnet50" not in answer.read():
                sys.exit(f"{page} does not show the run.")
        print(f"\nThe page: {page}", flush=True)
        if keep_serving:
            print("Serving until Ctrl-C.", flush=True)
            service.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exit", action="store_true", help="do not keep serving")
    keep_serving, device = not parser.parse_args().exit, find_device().kind
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="holdpace-demo-") as folder:
        demonstrate(Path(folder), device, keep_serving)


if __name__ == "__main__":
    main()
