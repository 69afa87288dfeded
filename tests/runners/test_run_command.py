import json
import os
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import httpx2
import pytest

from tests.support.commands import HOLDPACE, commit, git, holdpace, measure, remarks, write_files
from tests.support.loopback import free_port
from tests.support.processes import until_gone
from tests.support.service import new_project, serving
from tests.support.suites import printing

QUICK = "[[benchmark]]\nname = 'quick'\ncommand = ['true']\n"
MISBEHAVING = """
    import os, subprocess, sys, time

    def work(how):
        if how == "memory":
            bytearray(1 << 60)
        if how == "abort":
            print("Memory access fault by GPU node-1", flush=True)
            os.abort()
        if how == "raise":
            print("x" * 3_000_000)
            raise KeyError("layer 7")
        if how == "exit":
            sys.exit(0)
        if how == "hang":
            open("grandchild", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
            time.sleep(600)
        return lambda: sum(range(100))
"""


def test_a_real_model_is_measured_with_each_quantity_apart(tmp_path):
    suite = """
        [[benchmark]]
        name = "bert"
        model = "bert-base"
        config = { num_hidden_layers = 1, hidden_size = 48, intermediate_size = 48, vocab_size = 100 }
        params = { batch = 2, streams = 2, mode = ["eager", "graph"] }
    """
    run = measure(tmp_path, suite, "--trace", "trace.json")
    eager, graph = run["results"]
    assert (graph["status"], graph["params"]["mode"], remarks(eager)) == ("skipped", "graph", [])
    assert {"engine": "torch", "device": "cpu"}.items() <= eager["params"].items()
    metrics = {metric["name"]: metric for metric in eager["metrics"]}
    assert [name for name in metrics if metrics[name]["gated"]] == ["rate"]
    assert {"load_time", "first_iteration", "latency_p50", "latency_p99", "peak_memory"} < metrics.keys()
    assert all(metric["samples"][0] > 0 for metric in metrics.values())
    assert {"device", "architecture", "driver", "runtime", "torch", "transformers"} <= run[
        "environment"
    ].keys()
    assert ("commit" in run, len(run["cases"])) == (False, 2)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = [event["args"]["name"] for event in events if event["name"] == "thread_name"]
    assert tracks == ["lane 0, stream 0", "lane 1, stream 0"]
    assert {event["name"] for event in events if event["ph"] == "X"} == {
        "upload input 0",
        "compute",
        "download output 0",
    }


def test_each_sample_comes_from_a_fresh_process(tmp_path):
    code = "import os\nopen('launches', 'a').write(f'{os.getpid()} ')\ndef work(): pass"
    suite = "python_path = 'src'\n[[benchmark]]\nname = 'f'\npython = 'mine:work'\nsamples = 3"
    [result] = measure(tmp_path, suite, files={"src/mine.py": code})["results"]
    rate = result["metrics"][0]
    assert (
        len(set((tmp_path / "launches").read_text().split()))
        == len(rate["samples"])
        == len(rate["iterations"])
        == 3
    )
    assert "not checked" in result["message"]
    assert result["output_checked"] is False


def test_each_failure_is_a_result_and_the_sweep_goes_on(tmp_path):
    suite = """
        [[benchmark]]
        name = "hang"
        python = "bad:work"
        params = { how = "hang" }
        timeout = 3

        [[benchmark]]
        name = "function"
        python = "bad:work"
        params = { how = ["memory", "abort", "raise", "exit", "well"] }

        [[benchmark]]
        name = "absent"
        python = "bad:wrok"

        [[benchmark]]
        name = "no program"
        command = ["./driver"]
    """
    results = measure(tmp_path, suite, files={"bad.py": MISBEHAVING})["results"]
    statuses = [
        "timeout",
        "out_of_memory",
        "kernel_error",
        "crash",
        "crash",
        "ok",
        "setup_error",
        "setup_error",
    ]
    assert [result["status"] for result in results] == statuses
    assert [result["message"] for result in results[2:4]] == [
        "Memory access fault by GPU node-1",
        "KeyError: 'layer 7'",
    ]
    assert len(results[3]["log"]) <= 65_536
    assert results[3]["log"].endswith("KeyError: 'layer 7'\n")
    until_gone([int((tmp_path / "grandchild").read_text())], 10)


def test_the_summary_is_a_grid_with_the_largest_batch_that_works(tmp_path):
    script = "test $0 -lt 16 || { echo hipErrorOutOfMemory; exit 1; }"
    suite = f"[[benchmark]]\nname = 'net'\ncommand = ['sh', '-c', '{script}', '{{batch}}']\n"
    suite += "params.batch = [16, 2, 8]"
    write_files(tmp_path, {"holdpace.toml": suite})
    shown = holdpace("run", "--device", "cpu", "--output", "out/run.json", cwd=tmp_path).stdout.splitlines()
    assert shown[1].split() == [
        "Benchmark",
        "Batch",
        "2",
        "Batch",
        "8",
        "Batch",
        "16",
        "Unit",
        "Largest",
        "batch",
    ]
    assert (shown[3].split()[3], shown[3].split()[-1]) == ("out_of_memory", "8")
    assert shown[-1] == "net batch=16: out_of_memory: hipErrorOutOfMemory"


def test_a_param_reaches_a_command_as_one_word_and_no_shell(tmp_path):
    value = "a b; touch pwned $(id) {x}"
    suite = f"[[benchmark]]\nname = 'c'\ncommand = ['touch', '{{name}}']\nparams = {{ name = '{value}' }}"
    [result] = measure(tmp_path, suite)["results"]
    assert sorted(file.name for file in tmp_path.iterdir()) == [value, "holdpace.toml"]
    assert [result["metrics"][0][key] for key in ("name", "unit", "better")] == ["wall_time", "s", "lower"]


def test_the_build_runs_once_and_its_failure_is_every_cases_result(tmp_path):
    results = measure(tmp_path, "build = 'echo x >> built'\n" + QUICK + "params.n = [1, 2]")["results"]
    assert ([result["status"] for result in results], (tmp_path / "built").read_text()) == (["ok"] * 2, "x\n")
    [result] = measure(tmp_path, "build = 'echo a.c:1: error: oops; exit 2'\n" + QUICK)["results"]
    assert (result["status"], result["message"]) == ("compile_error", "the build failed: a.c:1: error: oops")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_keeps_what_was_finished(tmp_path, stop):
    slow = "[[benchmark]]\nname = 'slow'\ncommand = ['sh', '-c', 'echo $$ > p; mv p pid; sleep 600']"
    write_files(tmp_path, {"holdpace.toml": QUICK + slow})
    command = [*HOLDPACE, "run", "--device", "cpu", "--output", "run.json"]
    with subprocess.Popen(command, cwd=tmp_path) as runner:
        while not (tmp_path / "pid").exists():
            assert runner.poll() is None
            time.sleep(0.05)
        runner.send_signal(stop)
    run = json.loads((tmp_path / "run.json").read_text())
    assert (runner.returncode, [result["benchmark"] for result in run["results"]], len(run["cases"])) == (
        3,
        ["quick"],
        2,
    )
    until_gone([int((tmp_path / "pid").read_text())], 10)


def test_a_run_in_a_repository_reaches_the_service(tmp_path):
    database_url, repository = f"sqlite:///{tmp_path}/a.db", tmp_path / "engine"
    parent, head = (commit(repository, {"holdpace.toml": QUICK}) for _ in range(2))
    git(tmp_path, "clone", "--depth=1", f"file://{repository}", "shallow")
    with serving(database_url) as url:
        env = new_project(database_url, url)
        run = json.loads(
            holdpace("run", "--device", "cpu", "--testbed", "ci", cwd=tmp_path / "shallow", env=env).stdout
        )
        assert (run["commit"], run["parents"], run["branch"], run["testbed"]) == (
            head,
            [parent],
            "main",
            "ci",
        )
        assert httpx2.get(f"{url}/api/v1/projects/engine/runs/{run['id']}").json() == run
        assert (
            holdpace("upload", "-", stdin=json.dumps(run), env=env).stdout == f"already stored: {run['id']}\n"
        )

        bare = json.dumps({"results": run["results"]})
        assert (
            "give --commit and --branch"
            in holdpace("upload", "-", "--testbed", "t", stdin=bare, env=env, status=2).stderr
        )
        where = ["--commit", parent, "--branch", "main", "--testbed", "t"]
        answers = [
            holdpace("upload", "-", *where, stdin=bare, env=env).stdout.split(":")[0] for _ in range(2)
        ]
        assert answers == ["stored", "already stored"]
        wrong = env | {"HOLDPACE_TOKEN": "wrong"}
        assert "401" in holdpace("upload", "-", *where, stdin=bare, env=wrong, status=2).stderr


def test_a_run_is_kept_when_the_service_is_unreachable(tmp_path):
    commit(tmp_path, {"holdpace.toml": QUICK})
    env = {"HOLDPACE_URL": f"http://127.0.0.1:{free_port()}", "HOLDPACE_TOKEN": "t", "HOLDPACE_PROJECT": "p"}
    no_pauses = "import stamina; stamina.set_testing(True, attempts=99, cap=True); import holdpace.__main__"
    command = [sys.executable, "-c", no_pauses, "run", "--device", "cpu"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)
    message = done.stderr
    assert (done.returncode, message.count("trying again"), "Traceback" in message) == (2, 4, False), message
    assert json.loads(done.stdout)["results"], "retries must not write among the results"
    assert "cannot reach the service" in message
    assert (
        json.loads(Path(message.split("holdpace upload ")[1].strip()).read_text())["results"][0]["status"]
        == "ok"
    )


def test_what_cannot_work_is_refused_before_anything_is_measured(tmp_path):
    write_files(tmp_path, {"holdpace.toml": "[[benchmark]]\nname = 'c'\ncommand = ['touch', 'measured']"})
    hidden = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    for options, env, words in [
        (["--device", "cuda"], hidden, "no cuda device"),
        (["--device", "gpu"], {}, "unknown device 'gpu'"),
        (["--output", tmp_path], {}, "is a folder"),
        (["--commit", "main"], {}, "commit: must be a commit id"),
        ([], {"HOLDPACE_URL": "http://127.0.0.1:1"}, "set HOLDPACE_TOKEN and HOLDPACE_PROJECT"),
    ]:
        assert words in holdpace("run", *options, cwd=tmp_path, env=env, status=2).stderr
    assert not (tmp_path / "measured").exists()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "holdpace", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"pydantic", "numpy", "torch", "fastapi", "sqlalchemy", "httpx2"}
    assert all(name in done.stdout for name in ("run", "compare", "upload", "serve", "project", "token"))


def test_the_cases_that_the_service_suspects_are_measured_again_by_themselves(tmp_path):
    def suite(seconds):
        steady = "[[rule]]\nmatch = 'quick'\ngated = false\n" + QUICK
        slow = "[[benchmark]]\nname = 'slow'\ncommand = ['sh', 'slow.sh']"
        return {
            "holdpace.toml": f"samples = 1\n{steady}{slow}",
            "slow.sh": f"sleep {seconds}",
        }

    database_url, repository = f"sqlite:///{tmp_path}/a.db", tmp_path / "engine"
    with serving(database_url) as url:
        env = new_project(database_url, url)
        measured = commit(repository, suite(0.01))
        holdpace("run", "--device", "cpu", cwd=repository, env=env)
        fork = commit(repository, {})
        git(repository, "switch", "--create", "slower")
        commit(repository, suite(0.4))
        head = commit(repository, {})
        git(repository, "switch", "main")
        commit(repository, {}, "main moves on")
        git(repository, "switch", "slower")
        looks = list(
            map(json.loads, holdpace("run", "--device", "cpu", cwd=repository, env=env).stdout.splitlines())
        )
        comparison = httpx2.get(f"{url}/api/v1/projects/engine/compare", params={"head": head}).json()
    assert [[result["benchmark"] for result in look["results"]] for look in looks] == [
        ["quick", "slow"],
        ["slow"],
        ["slow"],
    ]
    assert looks[0]["base_branch"] == "main"
    assert (comparison["verdict"], comparison["base_commit"], list(comparison["baselines"].values())) == (
        "fail",
        fork,
        [measured],
    )


def test_a_pull_requests_own_parent_is_never_its_base_and_a_dirty_tree_is_not_uploaded(tmp_path):
    repository = tmp_path / "engine"
    commit(repository, {"holdpace.toml": QUICK})
    git(repository, "switch", "--create", "slower")
    parent, _ = (commit(repository, {}, str(number)) for number in range(2))
    git(repository, "branch", "--move", "main", "develop")
    run = json.loads(holdpace("run", "--device", "cpu", cwd=repository).stdout)
    assert ("base_commit" in run, run["ancestors"][0]) == (False, parent[:12])

    write_files(repository, {"holdpace.toml": "\n" + QUICK})
    env = {"HOLDPACE_URL": "http://127.0.0.1:1", "HOLDPACE_TOKEN": "t", "HOLDPACE_PROJECT": "p"}
    assert (
        "uncommitted changes" in holdpace("run", "--device", "cpu", cwd=repository, env=env, status=2).stderr
    )


def test_a_row_that_holds_up_the_verdict_gets_a_look_past_max_looks(tmp_path):
    database_url, repository = f"sqlite:///{tmp_path}/a.db", tmp_path / "engine"
    spiking = printing("work").replace("printf", "cp next cost; echo 1 > next; printf")
    base = commit(repository, {"holdpace.toml": f"samples = 1\nmax_looks = 1\n{spiking}", "next": "1"})
    run = json.loads(holdpace("run", "--device", "cpu", cwd=repository).stdout)
    commits, history = [*(f"{number:08x}" * 5 for number in range(60)), base], []
    for number, (parent, child) in enumerate(pairwise(commits)):
        run["results"][0]["metrics"][0]["samples"] = [1.6 if number % 16 == 15 else 1 + number % 5 / 500]
        when = f"2025-01-01T00:{number:02}:00Z"
        history.append(
            json.dumps(run | {"id": child, "commit": child, "parents": [parent], "committed_at": when})
        )
    git(repository, "switch", "--create", "spike")
    commit(repository, {"next": "1.55"})
    with serving(database_url) as url:
        env = new_project(database_url, url)
        holdpace("upload", "-", stdin="\n".join(history), env=env)
        done = holdpace("run", "--device", "cpu", "--wait", cwd=repository, env=env)
    assert done.stderr.count("asks for another look") == 1
