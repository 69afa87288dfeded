"""The deployment files pass their own tools, and their very commands work.

No image is built. Only what a container would bring is replaced: addresses, ports, folders and the GPU.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import psycopg
import yaml

from tests.support.commands import REPOSITORY, holdpace
from tests.support.deployment import call, compose_config, compose_services, instruction, tool
from tests.support.loopback import free_port
from tests.support.postgres import own_postgres, postgres_programs
from tests.support.waiting import eventually

DEPLOY = REPOSITORY / "deploy"
DOCKERFILES = ("Dockerfile", "deploy/agent.Dockerfile")
UNIT, MANIFEST, SCRIPT = (
    DEPLOY / name for name in ("holdpace-agent@.service", "agent-kubernetes.yaml", "agent-slurm.sh")
)
PROGRAMS = Path(sys.executable).parent
ODD_PASSWORD = 'p@ss:/w?rd #%41 $HOME ${x} "é" \\n&='


def test_the_images_pass_hadolint_and_do_not_run_as_root():
    assert call("hadolint", *(REPOSITORY / name for name in DOCKERFILES)) == (0, "")
    assert [instruction(name, "USER") for name in DOCKERFILES] == ["10001:10001"] * 2


def test_a_build_gets_what_the_package_needs_and_nothing_else():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    needed = project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
    lines = (REPOSITORY / ".dockerignore").read_text().splitlines()
    assert "*" in lines
    let_in = {line[1:] for line in lines if line.startswith("!")}
    assert let_in == {*needed, "pyproject.toml", project["project"]["readme"]}


def test_compose_has_no_default_secret_and_gives_agents_their_devices(tmp_path):
    for variables in ({}, {"POSTGRES_PASSWORD": ""}):
        status, printed = compose_config(tmp_path, variables)
        assert status != 0
        assert "put a password of your own" in printed
    services = compose_services(
        tmp_path,
        {
            "POSTGRES_PASSWORD": "s3cret",
            "RENDER_GID": "109",
            "AMD_GPU": "3",
            "HOLDPACE_SMTP_PASSWORD": "s3cret $1",
        },
    )
    assert services["service"]["environment"]["HOLDPACE_SMTP_PASSWORD"] == "s3cret $1"
    amd, nvidia = services["agent-amd"], services["agent-nvidia"]
    assert [device["source"] for device in amd["devices"]] == ["/dev/kfd", "/dev/dri"]
    assert amd["environment"]["ROCR_VISIBLE_DEVICES"] == "3"
    assert amd["group_add"] == ["video", "109"]
    assert nvidia["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"
    for agent in (amd, nvidia):
        assert agent["profiles"]
        assert agent["environment"]["HOLDPACE_TOKEN"] == ""
        assert "s3cret" not in str(agent)
        assert not agent["networks"].keys() & services["database"]["networks"].keys()
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", [])] == ["127.0.0.1"]


def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / UNIT.name).write_text(UNIT.read_text().replace("/opt/holdpace/bin", str(PROGRAMS)))
    assert call("systemd-analyze", "verify", tmp_path / UNIT.name) == (0, "")


def test_the_unit_loads_nvidias_modules_as_root_and_starts_without_them():
    assert re.search(r"^ExecStartPre=-\+.*/nvidia-modprobe --unified-memory", UNIT.read_text(), re.MULTILINE)


def test_the_manifest_fits_the_schema_of_kubernetes():
    status, printed = call("kubernetes-validate", "--strict", MANIFEST)
    assert status == 0, printed
    assert "passed for resource statefulset" in printed


def test_shellcheck_and_sbatch_accept_the_script(tmp_path):
    assert call("shellcheck", SCRIPT) == (0, "")
    # sbatch lists the options that it has understood, and then asks a controller that never answers.
    with socket.create_server(("127.0.0.1", 0)) as controller:
        (tmp_path / "slurm.conf").write_text(
            f"ClusterName=tests\nSlurmctldHost=localhost(127.0.0.1)\n"
            f"SlurmctldPort={controller.getsockname()[1]}\n"
            f"SelectType=select/cons_tres\nAuthInfo=socket={tmp_path}/no-munge\n"
        )
        command, env = [tool("sbatch"), "-v", "--test-only", SCRIPT], {"SLURM_CONF": f"{tmp_path}/slurm.conf"}
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as sbatch:
            printed = ""
            while "end of defined options" not in printed and (line := sbatch.stderr.readline()):
                printed += line
            sbatch.kill()
    understood = re.findall(r"^sbatch: ([\w-]+) +:", printed, re.MULTILINE)
    assert set(re.findall(r"#SBATCH --([\w-]+)", SCRIPT.read_text())) <= set(understood), printed


@contextmanager
def running(command, env):
    """It must exit with 0, at the latest when it is told to stop."""
    path = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    with subprocess.Popen(command, env=os.environ | path | env) as process:
        try:
            yield process
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def agents_of_the_files(folder, services, account):
    """Each one's command and environment. `account` is what its operator fills in."""
    image = instruction("deploy/agent.Dockerfile", "ENTRYPOINT")
    for name in ("agent-amd", "agent-nvidia"):
        yield name, image + services[name]["command"], services[name]["environment"]

    [container] = yaml.safe_load(MANIFEST.read_text())["spec"]["template"]["spec"]["containers"]
    env = {each["name"]: account.get(each["name"], each.get("value")) for each in container["env"]}
    yield "kubernetes", image + container["args"], env

    lines = re.findall("^Environment=(.*)", UNIT.read_text(), re.MULTILINE)
    env = dict(word.split("=", 1) for line in lines for word in shlex.split(line))
    [start] = re.findall("^ExecStart=/opt/holdpace/bin/(.*)", UNIT.read_text(), re.MULTILINE)
    command = re.sub(r"\$(\w+)", lambda found: env[found[1]], start).split()
    yield "systemd", command, env | account | {"HOME": str(folder)}

    (folder / "agent.env").write_text("".join(f"{name}={value}\n" for name, value in account.items()))
    yield "slurm", [str(SCRIPT)], {"AGENT_ENV": str(folder / "agent.env")}


def test_the_commands_and_health_checks_of_the_files_work(tmp_path):
    variables = {"POSTGRES_PASSWORD": ODD_PASSWORD}
    services, port = compose_services(tmp_path, variables), free_port()
    database, url = services["database"], f"http://127.0.0.1:{port}"
    user, password = (database["environment"][name] for name in ("POSTGRES_USER", "POSTGRES_PASSWORD"))
    assert password == ODD_PASSWORD

    with own_postgres(user, password) as postgres, ExitStack() as scope:
        places = {"0.0.0.0": "127.0.0.1", "@database": "@127.0.0.1", "//service": "//127.0.0.1"}
        places |= {"5432": str(postgres.port), "8000": str(port)}

        def here(text):
            return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

        def passes(check):
            env = {"PATH": f"{PROGRAMS}:{postgres_programs()}"}
            return subprocess.run(list(map(here, check)), env=env, capture_output=True).returncode == 0

        with psycopg.connect(f"{postgres.url}/postgres", password=password, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {user}")
        checks = [database["healthcheck"]["test"][1:], instruction("Dockerfile", "HEALTHCHECK")]
        assert [passes(check) for check in checks] == [True, False]

        env = {name: here(value) for name, value in services["service"]["environment"].items()}
        serve = instruction("Dockerfile", "ENTRYPOINT") + instruction("Dockerfile", "CMD")
        scope.enter_context(running(list(map(here, serve)), env))
        holdpace("project", "create", "engine", env=env)
        token = holdpace("token", "create", "--project", "engine", "--role", "runner", env=env).stdout.strip()
        eventually(lambda: passes(checks[1]))

        account = {"HOLDPACE_URL": url, "HOLDPACE_PROJECT": "engine", "HOLDPACE_TOKEN": token}
        services = compose_services(tmp_path, variables | account)
        agents = {}
        for name, command, env in agents_of_the_files(tmp_path, services, account):
            if name in services:
                env["HOLDPACE_URL"] = here(env["HOLDPACE_URL"])
            (tmp_path / name).mkdir()
            on_the_cpu = [*command, "--device", "cpu", "--name", name]
            agents[name] = scope.enter_context(running(on_the_cpu, env | {"TMPDIR": str(tmp_path / name)}))

        http = scope.enter_context(httpx2.Client(headers={"Authorization": f"Bearer {token}"}, timeout=90))

        def all_have_called():
            assert all(process.poll() in (None, 0) for process in agents.values())
            known = http.get(f"{url}/api/v1/projects/engine/agents")
            return {agent["name"] for agent in known.json()["agents"]} == agents.keys()

        eventually(all_have_called, 180)
        assert agents["slurm"].wait(90) == 0
        postgres.stop()
        assert [passes(check) for check in checks] == [False, False]
