"""The steps that make an incremental build untrustworthy, though it has read all that changed."""

import os

import pytest

from holdpace_runners.paired.build_commands import with_variables_filled
from holdpace_runners.paired.unseen_steps import code_made_outside, tool_that_may_keep_output
from tests.support.commands import write_files

SCRIPTS = {
    "stamp.sh": "git describe",
    "stamp.cmake": "",
    "embed.py": "import sys",
    "run.py": "from tools import scan",
    "tools/scan.py": "glob('src/*.cu')",
    "tools/pack": "#!/bin/sh\ncat src/a.cu",
    "setup.py": "'a.cu'",
    "flags.cmake": "a.cu",
}


@pytest.mark.parametrize(
    ("rules", "tool"),
    [
        ("a.h: a.cu\n\tpython embed.py $< > $@", "embed.py"),
        ("python embed.py \\\n src/a.cu", "embed.py"),
        ("EMBED = python embed.py\nall:\n\t$(EMBED) $<", "embed.py"),
        ("$(PYTHON) embed.py src out.h", "embed.py"),
        ("FLAGS := $(shell python3 run.py)", "run.py"),
        ("add_custom_command(OUTPUT a.h\n COMMAND $<TARGET_FILE:generate>\n a.cu\n DEPENDS b)", "generate"),
        ("f(COMMAND ${Python_EXECUTABLE} embed.py ${SOURCES})", "embed.py"),
        ("python -m tools.scan", "tools/scan.py"),
        ("all:\n\t@tools/pack", "tools/pack"),
        ("a.h: generate\n\t./generate $^ > $@", "generate"),
        ("f(COMMAND ${CMAKE_COMMAND} -DIN=${kernel} -P stamp.cmake)", "stamp.cmake"),
        ("version.h:\n\tsh $(ROOT)/stamp.sh > $@\na.o: a.cu\n\tnvcc $<", None),
        ("set(V v.h)\nf(COMMAND ${CMAKE_COMMAND} -DOUT=${V} -P ${CMAKE_SOURCE_DIR}/stamp.cmake)", None),
        ("python embed.py table.json", None),
        ("python setup.py build_ext $FLAGS; include(flags.cmake)", None),
        ("generate: a.o\n\tcc $^ -o generate\n\tstrip generate", None),
        ("VERSION := $(shell ./stamp.sh)\nCC=gcc ./stamp.sh -j$(nproc) && make $(ALL)", None),
        (
            "add_executable(generate a.cu)\nadd_test(NAME t COMMAND generate a.cu)\nsize $(B)/generate $^",
            None,
        ),
        ("text = open('tools/scan.py').read()", None),
        ("configure_file(\n  flags.cmake ${OUT})\ngenerate : $(OBJECTS)", None),
        ("python unopened.py a.cu", None),
    ],
)
def test_a_tool_that_may_be_given_an_edited_file_is_not_trusted(tmp_path, rules, tool):
    write_files(tmp_path, SCRIPTS | {"unopened.py": "", "generate": ""})
    for name in ("generate", "stamp.sh", "tools/pack"):
        (tmp_path / name).chmod(0o755)
    reason = tool_that_may_keep_output(
        tmp_path, with_variables_filled(rules), [*SCRIPTS, "generate"], ["src/a.cu"]
    )
    assert f"ran {tool}," in reason if tool else reason is None


@pytest.mark.parametrize(
    ("rules", "is_found"),
    [
        ("ar rc {top}/new.a f.o", True),
        ("OUT := {top}\nLIB = $(OUT)/new\n$(LIB).a: f.o", True),
        ("cp f.a $HOME/new.a", True),
        ("cp f.a ~/new.a", True),
        ("cp f.a ../new.a", True),
        ("cc main.c {top}/old.a >> {top}/log", False),
        ("cp f.a {top}/copy/own.a; A = $(A)$(A)", False),
    ],
)
def test_code_that_a_build_writes_outside_the_copy_is_not_trusted(tmp_path, monkeypatch, rules, is_found):
    write_files(tmp_path, dict.fromkeys(["new.a", "old.a", "copy/own.a"], "!<arch>") | {"log": ""})
    os.utime(tmp_path / "old.a", (1, 1))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert (
        bool(code_made_outside(tmp_path / "copy", with_variables_filled(rules.format(top=tmp_path)), 2))
        == is_found
    )
