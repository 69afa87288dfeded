"""Which changes are built incrementally, and the evidence that such a build has missed none."""

import ctypes
import errno
import os
import subprocess
from unittest.mock import Mock

import pytest

from holdpace_runners.paired import read_counts
from holdpace_runners.paired.build_record import (
    BuildRecord,
    change_without_effect,
    is_unwatched,
    missed_change,
    reads_that_may_be_new,
    record_clean_build,
    record_incremental_build,
)
from holdpace_runners.paired.incremental import (
    content_of,
    obstacle_to_incremental_build,
    remove_leftovers,
)
from holdpace_runners.paired.read_counts import Reads, counting_reads
from tests.support.commands import write_files


def watched(folder, script):
    with counting_reads(folder, is_unwatched) as reads:
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return reads


@pytest.mark.parametrize(
    ("script", "missed"),
    [
        ("cp a.c a.o; cp a.o lib; cp lib program", None),
        # The product is the same, so nothing need follow.
        ("cat a.c; echo same > a.o; test -e program || cp a.o program", None),
        ("cp a.c a.o; cp a.c a.d; test -e program || cat a.d > program", None),
        ("cp a.c a.o; echo same > b.h.tmp; cmp b.h.tmp b.h || cp b.h.tmp b.h; rm b.h.tmp", None),
        ("test -e program || cp a.c program", "a.c"),
        ("test -e program || cp a.c program; touch a.c", "a.c"),
        ("cp a.c a.o; test -e embedded || od a.c > embedded", "a.c"),
        ("cp a.c a.o; cp a.o lib; test -e program || cp lib program", "lib"),
        # As `ar` does, it reads the old library to make the new.
        ("cat lib a.c > new || true; mv new lib; test -e program || cp lib program", "lib"),
        ("cp a.c temporary; test -e program || cp temporary program; rm temporary", "temporary"),
        ("cp a.c b.c; test -e program || cp b.c program", "b.c"),
        ("mkdir -p x/y; cp a.c x/y/a.o; test -e program || cp x/y/a.o program", "x/y/a.o"),
        # As a compiler cache does on a miss, the step that runs reads for two.
        ("cp a.c a.o; if test -e program; then cat a.c a.c; else cp a.c program; fi", "a.c"),
    ],
)
def test_a_build_must_read_again_whatever_has_changed(tmp_path, script, missed):
    write_files(tmp_path, files := {"a.c": "1", "b.c": ""})
    last = record_clean_build(tmp_path, files, watched(tmp_path, script))
    write_files(tmp_path, {"a.c": "2"})
    reads = watched(tmp_path, script)
    now = record_incremental_build(last, tmp_path, files, reads, ())
    reason = missed_change(last, now, reads, {"a.c": last.reads_of("a.c", files)})
    assert missed in reason.replace(",", "").split() if missed else reason is None


ELF = r"printf '\177ELF' | cat - "


@pytest.mark.parametrize(
    ("script", "is_trusted"),
    [
        ("cp a.c program", True),
        (f"{ELF} a.c > program", True),
        ("cat a.c", False),
        ("flags=$(cat a.c); echo $flags >> log; test -e program || echo $flags > program", False),
        (f"{ELF} a.c > a.o; cp a.o ../lib; test -e other || cp ../lib other", False),
        ("if test -e program; then cmp a.c copy || true; else cp a.c program; fi; cp a.c copy", False),
        # Only what the benchmarks call or load can vouch for an edit, unless the rules are generated.
        (f"{ELF} /dev/null > program; {ELF} a.c > tests", False),
        (f"{ELF} /dev/null > program; {ELF} a.c > tests; touch build.ninja", True),
        (f"{ELF} /dev/null > program; {ELF} a.c > liba.so.1", True),
        (f"{ELF} /dev/null > program; cp a.c a.ptx", True),
        (f"{ELF} a.c > ../installed.so; ln -sf ../installed.so .", True),
    ],
)
def test_an_edit_that_the_build_reads_must_change_what_is_measured(tmp_path, script, is_trusted):
    write_files(folder := tmp_path / "copy", files := {"a.c": "1"})
    last = record_clean_build(folder, files, watched(folder, script))
    write_files(folder, {"a.c": "2"})
    # The clock of file times may not have ticked.
    last.made = {name: own and ["", own[1]] for name, own in last.made.items()}
    now = record_incremental_build(last, folder, files, watched(folder, script), ())
    assert (change_without_effect(last, now, {"a.c": 1}, ["program"]) is None) == is_trusted


@pytest.mark.parametrize(
    ("rules", "unsafe"),
    [
        ("N := $(shell grep TILE \\\n a.h)", ["a.h"]),
        ("CONFIG = a.h\nb.o:\n\tcc -DN=`sed s/x// $(CONFIG)` b.c", ["a.h"]),
        ("N != python -c 'import tiles'", ["tiles.py"]),
        ("%.stamp: %.c\n\tmd5sum $< > $@", ["a.h", "b.c"]),
        ("# `a.h`\nALL = $(shell find . -name '*.c')\nflags:\n\tcmp - $@", []),
        ("b.o: b.c a.h\n\tcc $(shell pkg-config $(NAME)) `llvm-config` -c $< -include a.h", []),
    ],
)
def test_a_source_that_the_rules_look_into_is_built_from_scratch(tmp_path, rules, unsafe):
    edits = ["a.h", "b.c", "tiles.py"]
    write_files(tmp_path, files := {"Makefile": rules, **dict.fromkeys(edits, "")})
    record = BuildRecord(dict.fromkeys(files, 1))
    found = [
        name for name in edits if obstacle_to_incremental_build(tmp_path, files, {name: 1}, [], "", record)
    ]
    assert found == unsafe


def steering_files(folder, files, command=""):
    """Those of a build's files whose edit has it start from scratch."""
    write_files(folder, files)
    record = BuildRecord(dict.fromkeys(files, 1))
    return [
        name for name in files if obstacle_to_incremental_build(folder, files, {name: 1}, [], command, record)
    ]


def test_whatever_the_rules_take_in_steers_the_build(tmp_path):
    steering = dict.fromkeys(["make.inc", "flags.h", "arch/x.inc", "flags.py", "macros.py", "hook.py"], "")
    steering |= {
        "Makefile": "F = flags.h\n-include $(F) rules arch/$(ARCH).inc $(DEPS) $(subst c,d,a.c)\nrm -f a.h",
        "rules": "N != python flags.py",
        "CMakeLists.txt": "add_library(a\n  include/a.h)",
        "pyproject.toml": "[tool.setuptools.cmdclass]\nbuild_py = 'hook.build_py'",
        "setup.py": "import engine, torch.utils\nfrom about import VERSION\n"
        "from macros import of_cuda_version\nf(engine.__version__, VERSION, of_cuda_version)",
    }
    files = steering | dict.fromkeys(["a.h", "a.c", "engine.py", "about.py", "engine/utils.py"], "")
    assert steering_files(tmp_path, files) == list(steering)


@pytest.mark.parametrize(
    ("name", "rules", "command", "steers"),
    [
        ("Makefile", "ARCH ?= generic\ninclude arch/$(ARCH).inc", "make ARCH=avx", "arch/avx.inc"),
        ("Makefile", "include arch/$(shell uname -m).inc", "make", "arch/avx.inc"),
        (
            "Makefile",
            "ifdef A\nF = b.inc\nelse\nF = arch/avx.inc\nendif\ninclude $(F)",
            "make",
            "arch/avx.inc",
        ),
        ("Makefile", "PARTS = avx\ninclude $(PARTS:%=arch/%.inc)", "make", "arch/avx.inc"),
        (
            "Makefile",
            "S = a.c\nO = $(S:.c=.o)\n$(shell mkdir -p $(dir $(O)))\ninclude b.inc",
            "make",
            "b.inc",
        ),
        ("Makefile", "X := $(shell mkdir -p build) $(shell grep TILE tiles.h)", "make", "tiles.h"),
        ("Makefile", "a.o:\n\t$(shell mkdir -p b) cc -DN=$$(grep T tiles.h) a.c", "make", "tiles.h"),
        (
            "setup.cfg",
            "  cmdclass =\r\n\r\n; tables\r\n    build = pkg.hooks.B",
            "pip install .",
            "pkg/hooks.py",
        ),
        ("Makefile", "F ?= b.inc\ninclude $(F)", "make F=arch/avx.inc", "arch/avx.inc"),
        (
            "setup.cfg",
            "[options]\ncmdclass =\n# tables\n  build_py = pkg.hooks.Build\npy_modules = engine",
            "pip install .",
            "pkg/hooks.py",
        ),
    ],
)
def test_rules_that_are_chosen_at_build_time_steer_it(tmp_path, name, rules, command, steers):
    files = {name: rules} | dict.fromkeys([steers, "a.h", "a.c", "pkg/engine.py"], "")
    assert steering_files(tmp_path, files, command) == [name, steers]


def test_a_build_that_reads_no_source_goes_on_unless_it_may_have_made_code(tmp_path):
    def goes_on(command, *made, programs=()):
        record = BuildRecord(made={name: [] for name in made}, programs=programs)
        return not obstacle_to_incremental_build(tmp_path, ["a.py"], {"a.py": 0}, [], command, record)

    assert goes_on("echo >> count", "count")
    assert not goes_on("git show HEAD:a.py > cost", "cost")
    assert not goes_on("fetch", "count", "out/a.py")
    assert not goes_on("fetch", "bench", programs=["bench"])


def test_watching_thousands_of_folders_does_not_fill_the_queue(tmp_path):
    for number in range(2500):
        (tmp_path / str(number)).mkdir()
    assert watched(tmp_path, "true").gap is None


def test_opens_that_follow_each_other_at_once_are_all_counted(tmp_path):
    write_files(tmp_path, {"a.h": ""})
    with counting_reads(tmp_path, is_unwatched) as reads:
        # This keeps the interpreter's lock, so the events wait in the kernel's queue, which merges them.
        opened = [ctypes.PyDLL(None).open(bytes(tmp_path / "a.h"), os.O_RDONLY) for _ in range(5)]
    for each in opened:
        os.close(each)
    assert reads.counts == {"a.h": 5}


def test_a_file_that_may_have_been_read_before_its_folder_was_watched_is_unsure(tmp_path):
    write_files(tmp_path, {"outside/read.o": "1", "checkout/a.c": ""})
    (tmp_path / "outside/read.o").read_text()
    assert watched(tmp_path / "checkout", "mv ../outside new").unsure == {"new/read.o"}


@pytest.mark.parametrize("call", ["inotify_init1", "inotify_add_watch"])
def test_without_inotify_there_is_no_evidence(tmp_path, monkeypatch, call):
    libc = Mock(wraps=ctypes.CDLL(None), **{call: Mock(return_value=-1)})
    monkeypatch.setattr(
        read_counts, "ctypes", Mock(CDLL=lambda *_, **__: libc, get_errno=lambda: errno.ENOSPC)
    )
    reads = watched(tmp_path, "true")
    record = record_clean_build(tmp_path, [], reads)
    assert "could not be watched" in obstacle_to_incremental_build(tmp_path, [], {"a.c": 0}, [], "", record)
    assert "could not be watched" in missed_change(BuildRecord(), record, reads, {})


def test_a_new_include_makes_the_counts_of_what_it_may_reach_unsure(tmp_path):
    def outline(text):
        write_files(tmp_path, {"a.c": text})
        return content_of(tmp_path / "a.c").outline

    assert outline("#include <x.h>\nint a;") == outline("#include <x.h>\nint b;") != outline("int a;")
    files = ["a.c", "b.c", "part.c", "deep.h"]
    reads = Reads(dict.fromkeys([*files, "a.o"], 1))
    unsure = reads_that_may_be_new(reads, files, {"a.c": outline('#include "part.c"')})
    assert unsure == {"part.c", "deep.h"}
    record = record_incremental_build(BuildRecord(), tmp_path, files, reads, unsure)
    assert "not known" in missed_change(BuildRecord(), record, reads, {"deep.h": 1})
    assert "not known" in obstacle_to_incremental_build(tmp_path, files, {"deep.h": 1}, [], "", record)


@pytest.mark.parametrize(
    ("name", "old", "new", "is_same"),
    [
        ("a.cu", "int n = 1;", "// Why.\n\nint n = 1; /* And\nhow. */\n", True),
        ("a.cu", "int n = 1; // one", "int n = 2; // one", False),
        ("a.c", 'load("file://a");', 'load("file://b");', False),
        ("a.c", """f('"', "//", 1);""", """f('"', "//", 2);""", False),
        ("a.c", "/* a */ f(1); /* b */", "/* a */ f(2); /* b */", False),
        ("a.pyx", "n = size // 2", "n = size // 4", False),
    ],
)
def test_only_comments_are_no_part_of_the_code(tmp_path, name, old, new, is_same):
    write_files(tmp_path, {f"old/{name}": old, f"new/{name}": new})
    before, after = (content_of(tmp_path / side / name).code for side in ("old", "new"))
    assert (before == after) == is_same


def test_a_new_file_must_be_read_like_its_nearest_kin():
    record, files = BuildRecord({"src/a.py": 2}), ["src/a.py", "tests/a.py"]
    new = ["src/new/b.py", "tests/b.py", "b.cu", "run.json"]
    assert [record.reads_of(name, files) for name in new] == [2, 0, 1, 0]


def test_only_changes_of_which_reads_prove_something_are_incremental(tmp_path):
    files = {"main.c": "", "CMakeLists.txt": "main.c generate.py optional.json"}
    files |= {"generate.py": "import os, tiles", "tiles/__init__.py": "from . import (\n  sizes,\n)"}
    files |= {"tiles/sizes.py": "", "engine.py": "import tiles", "setup.py": "from engine import __version__"}
    write_files(tmp_path, files)
    (tmp_path / "link.c").symlink_to("main.c")
    safe = ["main.c", "known.h", "engine.py", "README.md", "holdpace.toml", "unread.json", "new.c"]
    unsafe = [
        "CMakeLists.txt",
        "flags.json",
        "link.c",
        "new.h",
        "optional.json",
        "generate.py",
        "tiles/sizes.py",
    ]
    added = ["new.c", "new.h", "optional.json"]

    def obstacle(name, counts):
        expected = {name: counts.get(name, 0)}
        return obstacle_to_incremental_build(tmp_path, files, expected, added, "cmake", BuildRecord(counts))

    read = dict.fromkeys(["main.c", "known.h", "engine.py", "README.md", "flags.json"], 1)
    assert [name for name in safe + unsafe if obstacle(name, read)] == unsafe
    assert "not seen to read any source" in obstacle("main.c", {"CMakeLists.txt": 1, "setup.py": 1})


@pytest.mark.parametrize("changed", ["a.py", "a.cu"])
def test_what_benchmarks_made_and_the_builds_python_outputs_are_removed(tmp_path, changed):
    extension = ".holdpace/torch_extensions/a/a.o"
    kept = ["src/a.py", "build/a.o", "src/__pycache__/a.pyc", *[extension] * (changed == "a.py")]
    # A setup.py that falls back on plain Python succeeds even if its compiler fails.
    gone = ["build/fast.abi3.so", "build/a.whl", "build/tuned", "jit/kernel", "src/__pycache__/a.nbc"]
    write_files(tmp_path, dict.fromkeys([*kept, *gone, extension], ""))
    made = {name: [] for name in ("build", "build/a.o", *gone[:2], extension)}
    remove_leftovers(tmp_path, ["src/a.py"], [changed], BuildRecord(made=made))
    assert {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*") if file.is_file()} == set(kept)
