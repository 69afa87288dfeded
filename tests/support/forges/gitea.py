"""A real Gitea on loopback. One server, started when it is first needed, serves a whole test process."""

import atexit
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx2
import pytest

from holdpace.api.forges import ForgeAccess
from holdpace_service.forges import api
from tests.support.commands import git
from tests.support.forges.stage import CI_CACHE, WEBHOOK_SECRET, Remark, Stage
from tests.support.loopback import free_port
from tests.support.needs import lacking
from tests.support.waiting import eventually

PASSWORD = "password-of-the-tests"
_SETTINGS = """
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[queue]
TYPE = {queue}
; Reading a pull request queues its check under a lock, which an immediate check would wait for forever.
[queue.pr_patch_checker]
TYPE = channel
BATCH_LENGTH = 1
[indexer]
ISSUE_INDEXER_TYPE = db
[webhook]
ALLOWED_HOST_LIST = loopback
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[packages]
ENABLED = false
[git.config]
core.fsync = none
[i18n]
LANGS = en-US
NAMES = English
[log]
LEVEL = Warn
"""


@contextmanager
def real_gitea():
    """A fresh repository."""
    with pytest.MonkeyPatch.context() as patch:
        # On a busy machine, one late answer would pause the client and fail later tests too.
        patch.setattr(api._client(), "timeout", 90)
        yield GiteaStage(_shared_server())


@cache
def _shared_server():
    server = GiteaServer()
    atexit.register(server.remove)
    return server


class GiteaServer:
    """With the `immediate` queue, Gitea does at once what it would otherwise do within a few seconds."""

    def __init__(self, queue="immediate"):
        program = os.environ.get("TEST_GITEA") or shutil.which("gitea") or CI_CACHE / "gitea-1.25.5/bin/gitea"
        if not Path(program).exists():
            lacking("Gitea, on PATH or named by TEST_GITEA")
        self.folder = Path(tempfile.mkdtemp(prefix="holdpace-gitea-"))
        self._home, self._process, self.tokens = self.folder / "server", None, {}
        self._home.mkdir()
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._client = httpx2.Client(base_url=self.url, timeout=90, trust_env=False)
        (self._home / "app.ini").write_text(_SETTINGS.format(folder=self._home, port=port, queue=queue))
        self._program, self._user = program, None
        if os.geteuid() == 0:
            # Gitea refuses to run as root, and `nobody` cannot look into root's home.
            self._program, self._user = shutil.copy(program, self.folder / "gitea"), "nobody"
            self.folder.chmod(0o755)
            for path in (self._home, self._home / "app.ini"):
                shutil.chown(path, self._user)

    def start(self):
        if self._process:
            return
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [self._program, "web", "--config", self._home / "app.ini"],
                cwd=self._home,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(self._home),
                    "USER": self._user or "",
                    "GOGC": "400",
                },
                user=self._user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(self._answers)
        for name in ("administrator", "maintainer", "visitor", "bot"):
            if name not in self.tokens:
                self.sign_up(name)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def call(self, method, path, body=None, by="maintainer", allow=()):
        headers = {"Authorization": f"Bearer {self.tokens[by]}"}
        response = self._client.request(method, f"/api/v1{path}", json=body, headers=headers)
        if response.status_code in allow:
            return None
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else True

    def new_token(self, name, scopes):
        wanted = {"name": secrets.token_hex(8), "scopes": scopes}
        response = self._client.post(f"/api/v1/users/{name}/tokens", json=wanted, auth=(name, PASSWORD))
        return response.raise_for_status().json()["sha1"]

    def sign_up(self, name):
        # The form is quicker than the command line. The first account becomes the site's administrator.
        form = {"user_name": name, "email": f"{name}@example.org", "password": PASSWORD, "retype": PASSWORD}
        self._client.post("/user/sign_up", data=form)
        self._client.cookies.clear()
        scopes = ["write:repository", "write:issue", "read:user"] if name == "bot" else ["all"]
        self.tokens[name] = self.new_token(name, scopes)

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            return self._client.get("/api/v1/version").is_success
        except httpx2.TransportError:
            return False


class GiteaStage(Stage):
    def __init__(self, server):
        super().__init__(server.folder)
        self.server, self.kill, self.start, self._call = server, server.kill, server.start, server.call
        self.path, self._has_fork, self._open = f"/repos/{self.repository}", False, {}
        server.start()
        self._call("POST", "/user/repos", {"name": self.name, "default_branch": "main"})
        self._call("PUT", f"{self.path}/collaborators/bot", {"permission": "admin"})
        self.access = ForgeAccess(
            kind="gitea",
            url=server.url,
            repository=self.repository,
            token=server.tokens["bot"],
            webhook_secret=WEBHOOK_SECRET,
        )
        self.push("main", {"README.md": "Kernels\n"})
        eventually(lambda: not self._call("GET", self.path)["empty"])

    def fresh(self):
        return GiteaStage(self.server)

    def open_pull_request(self, branch, fork=False):
        wanted = {"title": f"Merge {branch}", "base": "main", "head": f"visitor:{branch}" if fork else branch}
        number = self._call("POST", f"{self.path}/pulls", wanted, "visitor" if fork else "maintainer")[
            "number"
        ]
        self._open[number] = branch, fork
        return number

    def open_agit_pull_request(self, files):
        """`visitor` pushes into the repository itself. Gives the number and the commit."""
        commit = self._commit(self.tip(), files)
        git(
            self._work,
            "push",
            "--quiet",
            self._remote("visitor", "maintainer"),
            f"{commit}:refs/for/main/topic",
        )
        pulls = self._call("GET", f"{self.path}/pulls")
        return next(pull["number"] for pull in pulls if pull["head"]["sha"] == commit), commit

    def delete_fork(self):
        self._call("DELETE", f"/repos/visitor/{self.name}", by="visitor")

    def comment(self, number, body, by="maintainer"):
        return self._call("POST", f"{self.path}/issues/{number}/comments", {"body": body}, by)["id"]

    def comments(self, number):
        found = self._call("GET", f"{self.path}/issues/{number}/comments")
        return [Remark(one["id"], one["user"]["login"], one["body"]) for one in found]

    def delete_comment(self, number, comment):
        self._call("DELETE", f"{self.path}/issues/comments/{comment}")

    def check(self, commit):
        statuses = self._call("GET", f"{self.path}/commits/{commit}/status")["statuses"] or []
        return next((one["status"] for one in statuses if one["context"] == "holdpace"), None)

    def merge(self, number):
        path = f"{self.path}/pulls/{number}"
        # 405 while Gitea still looks for conflicts.
        eventually(lambda: self._call("POST", f"{path}/merge", {"Do": "merge"}, allow=[405]))
        del self._open[number]
        git(self._work, "fetch", "--quiet", self._remote("maintainer"), "main")
        self._tips["main", False] = git(self._work, "rev-parse", "FETCH_HEAD")
        return self.tip()

    def close(self, number):
        self._call("PATCH", f"{self.path}/pulls/{number}", {"state": "closed"})
        self._open.pop(number, None)

    def tag(self, name):
        self._call("POST", f"{self.path}/tags", {"tag_name": name, "target": self.tip(), "message": name})
        return self.tip()

    def _remote(self, by, owner=None):
        address = self.server.url.replace("//", f"//{by}:{self.server.tokens[by]}@")
        return f"{address}/{owner or by}/{self.name}.git"

    def _publish(self, commit, branch, fork):
        if fork and not self._has_fork:
            self._has_fork = self._call("POST", f"{self.path}/forks", {}, "visitor")
        remote = self._remote("visitor" if fork else "maintainer")
        git(self._work, "push", "--quiet", "--force", remote, f"{commit}:refs/heads/{branch}")
        for number, source in self._open.items():
            if source == (branch, fork):
                path = f"{self.path}/git/refs/pull/{number}/head"
                eventually(lambda path=path: self._call("GET", path)[0]["object"]["sha"] == commit)
