"""Installations of ROCm and of PyTorch's ROCm wheel, made of `hip_double.cpp`."""

import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from holdpace_runners.devices.cpu_compiler import find_compiler
from tests.support.needs import lacking


def install_doubles(folder):
    """Write `rocm-6`, `rocm-7` and `site/torch`, each with a runtime of its own."""
    if not (find_compiler() and find_spec("hip")):
        lacking("a C++ compiler and hip-python")
    torch = folder / "site/torch/lib"
    torch.mkdir(parents=True)
    build = [find_compiler(), "-shared", "-fPIC", "-o"]
    source = Path(__file__).with_suffix(".cpp")
    subprocess.run([*build, torch / "libamdhip64.so", source], check=True)
    shutil.copy(torch / "libamdhip64.so", torch / "libhiprtc.so")
    for release in ("rocm-6", "rocm-7"):
        shutil.copytree(torch, folder / release / "lib")
    # As in the wheel, PyTorch finds its own copies, whatever LD_LIBRARY_PATH says.
    link = [f"-L{torch}", "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN", "-lamdhip64", "-lhiprtc"]
    subprocess.run([*build, torch / "libtorch_global_deps.so", "-xc++", "/dev/null", *link], check=True)
    (torch / "libtorch_hip.so").touch()
    (torch.parent / "__init__.py").write_text(
        f"import ctypes\nctypes.CDLL({str(torch / 'libtorch_global_deps.so')!r}, ctypes.RTLD_GLOBAL)\n"
    )
    return folder
