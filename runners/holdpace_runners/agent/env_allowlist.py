"""Which of the agent's variables and folders a job's code gets."""

import ctypes
import os
import re
import site
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from holdpace.client import ClientSettings
from holdpace.credentials import find_credentials
from holdpace_runners.agent.job_protocol import AgentSetup
from holdpace_runners.process.confinement import Confinement, without_token
from holdpace_runners.process.reaper import prctl

_PR_SET_DUMPABLE = 4
_ENVIRONMENT_FIELDS_OF_STAT = slice(47, 49)
NETWORK_VARIABLES = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(CURL|REQUESTS)_CA_BUNDLE")
_CACHES = re.compile(
    r"XDG_CACHE_HOME|S?CCACHE_\w+|\w+_CACHE(_DIR|_PATH)?|MIOPEN_USER_DB_PATH|GOCACHE|GOMODCACHE|CARGO_TARGET_DIR"
    r"|(HF|TORCH|TRITON|CARGO)_HOME|TORCH_EXTENSIONS_DIR"
)
_SETTINGS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+|(LD_)?LIBRARY_PATH|CPATH|PKG_CONFIG_PATH"
    r"|CC|CXX|(C|CXX|CPP|LD|MAKE)FLAGS|CMAKE_\w+|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)|PYTHON\w+"
    r"|RUSTUP_HOME|HF_HUB_OFFLINE|HOLDPACE_MAX_\w+|CUDA\w+|(NVIDIA|NVCC|CUBLAS|CUDNN|NCCL|AMD|GPU|HSA|HIP\w*"
    r"|ROC\w+|RCCL|MIOPEN|MIGRAPHX|ORT|PYTORCH|TORCH\w*|TRITON|OMP|KMP|MKL|OPENBLAS)_\w+"
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY", re.IGNORECASE)


def allowed_variables(passed: Sequence[str]) -> dict[str, str]:
    """The variables that a job gets: the listed ones that hold no secret, and those that match `passed`.

    `passed` are the patterns of `--pass-env`. Not even they pass the token on, under whatever name.
    """
    token = (ClientSettings.load().token or "").strip()

    def is_allowed(name: str, value: str) -> bool:
        if token and token in value:
            return False
        if any(fnmatchcase(name, pattern) for pattern in passed):
            return True
        is_listed = any(names.fullmatch(name) for names in (_SETTINGS, _CACHES, NETWORK_VARIABLES))
        return is_listed and not _SECRET_NAME.search(name) and not find_credentials(value)

    return {name: value for name, value in without_token(os.environ).items() if is_allowed(name, value)}


def confinement_for(setup: AgentSetup, cache: Path, *, trusted: bool) -> Confinement:
    """The variables and the wrapper for a job's code.

    A fork's code, and any code in a wrapper, has `cache` as its home, where compilers keep their work.
    """
    allowed = allowed_variables(setup.passed)
    if trusted and not setup.wrapper:
        return Confinement(allowed)
    folders = {"HOME": cache, "XDG_CACHE_HOME": cache / ".cache", "TMPDIR": cache / "tmp"}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return Confinement(
        {name: value for name, value in allowed.items() if trusted or not _CACHES.fullmatch(name)},
        # What was installed with `pip install --user` must still be found.
        {name: str(folder) for name, folder in folders.items()} | {"PYTHONUSERBASE": site.getuserbase()},
        [word.replace("{cache}", str(cache)) for word in setup.wrapper],
    )


def hide_from_children() -> None:
    """Keep a job's code from reading this process's variables and memory in /proc.

    Code that runs as root can still read the memory.
    """
    # /proc shows the block that the process started with, to root too. Move the variables out, and wipe it.
    with suppress(OSError, ValueError):
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        start, end = map(int, fields[_ENVIRONMENT_FIELDS_OF_STAT])
        for name, value in os.environb.items():
            os.putenv(name, value)
        ctypes.memset(start, 0, end - start)
    prctl(_PR_SET_DUMPABLE, 0)
