"""From `holdpace init` to a first verdict, in three shapes of repository."""

import re
import subprocess
import sys
import tomllib

import pytest

from tests.support.commands import commit, write_files
from tests.support.working_trees import add_submodule, costing, gated_rows, invoke

README = "```pycon\n>>> from engine import work\n>>> print(work())\n1\n```\n"
EXTENSION = """
    #include <Python.h>
    static PyObject *work(PyObject *self, PyObject *none) { return PyLong_FromLong(COST); }
    static PyMethodDef methods[] = {{"work", work, METH_NOARGS, NULL}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
    PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
SETUP = """
    from setuptools import Extension, setup
    fast = Extension("engine._fast", ["src/engine/_fast.c"], optional=True)
    setup(name="engine", packages=["engine"], package_dir={"": "src"}, ext_modules=[fast])
"""
# In place of Google Benchmark, which cannot be fetched here: its header's name, its list and its output.
BENCHMARK_HEADER = r"""
    #include <stdio.h>
    #include <string.h>
    static int report(int count, char **words, int time) {
      if (strstr(words[1], "list_tests")) {
        for (int size = 0; size < 30; size++) printf("Copy<int*>/%d\n", size);
        return puts("Work") < 0;
      }
      FILE *file = fopen(strchr(words[2], '=') + 1, "w");
      fprintf(file, "{\"context\": {}, \"benchmarks\": [{\"name\": \"Work\", \"run_type\": \"iteration\", "
        "\"iterations\": 9, \"real_time\": %d, \"cpu_time\": %d, \"time_unit\": \"ms\"}]}", time, time);
      return fclose(file);
    }
"""
CMAKE = """
    cmake_minimum_required(VERSION 3.15)
    project(engine C)
    option(ENGINE_BUILD_BENCHMARKS "" OFF)
    option(ENGINE_BUILD_TESTS "" ON)
    if(ENGINE_BUILD_TESTS)
      find_package(NotInstalled REQUIRED)
    endif()
    if(ENGINE_BUILD_BENCHMARKS)
      add_executable(${PROJECT_NAME}_speed speed/main.c)
      target_include_directories(engine_speed PRIVATE third_party/kit)
      set_target_properties(engine_speed PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
    endif()
"""
MAIN = """
    #include <benchmark/benchmark.h>
    #include "cost.h"
    int main(int count, char **words) { return report(count, words, COST); }
"""


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "my repository"


def verdict(repository, *options):
    return invoke(repository, "ab", "--device", "cpu", "--format", "json", *options, status=1)


def test_a_python_engine_without_benchmarks(repository):
    script = "import engine\nengine.work()\n"
    files = {"engine/__init__.py": "def work(): return 1", "README.md": README}
    commit(repository, files | {"benchmarks/broken.py": script + "engine.gone()", "extra/bench.py": script})
    said = invoke(repository, "init", "--device", "cpu").stdout
    assert "with 1 benchmark: readme-1" in said
    assert "extra/bench.py" in said
    assert "# Left out: crash" in (repository / "holdpace.toml").read_text()
    assert "_repeated(example, 1" in (repository / "holdpace_benchmarks.py").read_text()

    write_files(repository, {"engine/__init__.py": "def work(): return sum(range(5000))"})
    rows = gated_rows(verdict(repository, "--max-pairs", 4))
    assert {(row["benchmark"], row["outcome"]) for row in rows} == {("readme-1", "regressed")}


def test_a_suite_that_only_imports_the_code_passes_no_change(repository):
    commit(repository, {"engine.py": "def work(): return 1"})
    invoke(repository, "init", "--no-trial")
    write_files(repository, {"engine.py": "def work(): return sum(range(5000))"})
    assert "measure a gated case" in invoke(repository, "ab", "--device", "cpu", status=3).stdout


def test_a_package_with_a_c_extension(repository):
    package = "try:\n    from ._fast import work\nexcept ImportError:\n    def work(): return 99\n"
    source = "src/engine/_fast.c"
    files = {"src/engine/__init__.py": package, "setup.py": SETUP, "README.md": README}
    commit(repository, files | {source: EXTENSION.replace("COST", "1")})
    invoke(repository, "init", "--no-trial")
    suite = repository / "holdpace.toml"
    assert tomllib.loads(suite.read_text())["install"] == "pip install --no-build-isolation ."
    exact = costing("python -c 'import engine; print(engine.work())'")
    suite.write_text(suite.read_text().replace("[[benchmark]]", f"{exact}[[benchmark]]"))

    write_files(repository, {source: EXTENSION.replace("COST", "2")})
    [row] = gated_rows(verdict(repository, "--only", "work"))
    assert (row["base"], row["head"]) == (0.001, 0.002)
    assert subprocess.run([sys.executable, "-c", "import engine"], capture_output=True).returncode
    assert not (repository / "build").exists()


def test_a_cmake_project_with_a_submodule_and_google_benchmark(repository, tmp_path):
    commit(tmp_path / "kit", {"benchmark/benchmark.h": BENCHMARK_HEADER, "cost.h": "#define COST 1"})
    commit(repository, {"CMakeLists.txt": CMAKE, "speed/main.c": MAIN})
    add_submodule(repository, tmp_path / "kit", "third_party/kit")
    commit(repository, {})
    done = invoke(repository, "init", "--device", "cpu")
    assert "engine_speed: works" in done.stderr
    assert "runs 20 of its 31 benchmarks, from 2 of its 2 functions" in done.stdout
    [benchmark] = tomllib.loads((repository / "holdpace.toml").read_text())["benchmark"]
    pattern = benchmark["command"][-1].removeprefix("--benchmark_filter=")
    names = ["Work", "Copy<int*>/0", "Copy<int*>/2", "Copy<int*>/28"]
    assert [bool(re.search(pattern, name)) for name in names] == [True, True, False, True]

    write_files(repository, {"third_party/kit/cost.h": "#define COST 2"})
    done = verdict(repository)
    [row] = gated_rows(done)
    assert (row["metric"], row["base"], row["head"]) == ("Work: real_time", 0.001, 0.002)
    assert "from scratch" not in done.stderr, "the compiler has told make of that header"
