import base64
import csv
import gzip
import io
import json
from datetime import UTC, datetime, timedelta

from holdpace.limits import Limits
from holdpace_service.projects.store import find_project
from holdpace_service.traces.store import has_trace, trace_of
from tests.support.commands import holdpace
from tests.support.databases import on_sqlite
from tests.support.runs import BASE, HEAD, metric, result, run

TRACE = b'{"traceEvents": [{"ph": "X", "name": "upload"}]}'


def write_lines(file, documents):
    file.write_text("".join(json.dumps(each) + "\n" for each in documents))
    return file


def put_trace(api, name, trace=TRACE):
    return api.http.put(
        f"{api.root}/trace", params={"run": name}, content=trace, headers=api.headers
    ).status_code


def post_lines(api, *documents, headers=None):
    body = "\n".join(map(json.dumps, documents))
    return api.http.post(f"{api.root}/import", content=body, headers=headers or api.headers)


def test_a_history_goes_to_the_default_branch_in_batches_and_only_once(api, command, reach, tmp_path):
    api.app.state.limits = Limits(max_body_bytes=3000)
    commits = [f"{number:06x}" for number in range(60)]
    file = write_lines(
        tmp_path / "a.jsonl", ({"commit": c, "results": [result("resnet", int(c, 16))]} for c in commits)
    )
    in_ci = {"GITLAB_CI": "true", "CI_COMMIT_SHA": commits[-1], "CI_MERGE_REQUEST_IID": "7"}
    env = reach("old", default_branch="trunk")
    first = command("upload", file, "--testbed", "gpu", env=env | in_ci)
    assert (first.stdout, "Sent " in first.stderr) == ("stored: 60 runs; already stored: 0\n", True)
    again = command("upload", file, "--testbed", "gpu", "--branch", "trunk", env=env)
    assert again.stdout == "stored: 0 runs; already stored: 60\n"
    api.root, api.headers = "/api/v1/projects/old", api.token("read", "old")
    assert api.history() == [(commit, int(commit, 16)) for commit in commits]


def test_a_batch_with_a_bad_line_stores_nothing(api):
    good, taken = run(BASE, {"resnet": 1}), run(HEAD, {"resnet": 1})
    api.post(taken)
    bomb = base64.b64encode(gzip.compress(b" " * (33 << 20), 1)).decode()
    for bad, status, words in [
        (good | {"commit": "no"}, 422, "line 2: commit"),
        (good | {"received_at": 5}, 422, "line 2: received_at"),
        (taken | {"branch": "other"}, 409, taken["id"]),
        ({"record": "token"}, 422, "unknown kind"),
        ({"record": "housekeeping"}, 403, "admin"),
        ([], 422, "line 2"),
    ]:
        answer = post_lines(api, good, bad)
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text
    api.get(f"runs/{good['id']}", 404)
    for text, status in (("é", 422), ("AAAA", 422), (bomb, 413)):
        assert post_lines(api, {"record": "trace", "run": taken["id"], "gzip": text}).status_code == status
    assert post_lines(api, *[good] * 2001).status_code == 422
    assert post_lines(api, good, headers=api.token("read")).status_code == 403
    assert post_lines(api, good, taken, good).json() == {"stored": [True, False, False]}


def test_a_trace_is_stored_once_and_served_as_a_download(api):
    name = '../a/trace"é'
    api.post(run(BASE, {"resnet": 1}, id=name))
    api.get("trace", 404, run=name)
    answers = [put_trace(api, name, body) for body in (b"<html>", b"{}", TRACE, TRACE, b"[]")]
    assert (answers, put_trace(api, "absent")) == ([422, 422, 201, 200, 409], 404)
    served = api.http.get(f"{api.root}/trace", params={"run": name}, headers=api.headers)
    assert (served.content, served.headers["content-disposition"]) == (
        TRACE,
        'attachment; filename="trace--a-trace-.json"',
    )
    api.token("read", "other")
    with api.database.reading() as connection:
        projects = [find_project(connection, each) for each in ("engine", "other")]
        assert [
            (has_trace(connection, each, name), trace_of(connection, each, name)) for each in projects
        ] == [
            (True, TRACE),
            (False, None),
        ]


def fill(api):
    """The run without a date lies between the dated ones by when it arrived."""
    api.post(run("cccccc", {"resnet": 100, "old": 5}, id="late", committed_at="2999-01-01T00:00:00Z"))
    api.post(run(BASE, {"resnet": 100, "old": 5}, id="undated", tags=["v1"]))
    api.post(run("dddddd", {"resnet": 101}, id="just-after", measured_at=_now()))
    api.post(run("eeeeee", {"resnet": 1}, id="wrong", measured_at="2020-01-01T00:00:00Z"))
    for value in (50, 100):
        api.post(run(HEAD, {"resnet": value, "old": 1}, branch="pr", pull_request=7, base_commit=BASE))
    assert put_trace(api, "undated") == 201
    admin = api.token("admin")
    for edit in (
        {"action": "exclude", "run": "wrong", "reason": "hot card"},
        {"action": "rename", "benchmark": "old", "to": "new"},
        {"action": "mute", "match": "new", "until": _now(days=7), "reason": "flaky"},
        {"action": "tag", "name": "v2", "commit": "dddddd"},
        {"action": "rules", "rules": [{"match": "resnet", "threshold": 0.2}]},
    ):
        assert api.http.post(f"{api.root}/housekeeping", json=edit, headers=admin).is_success


def _now(**later):
    return (datetime.now(UTC) + timedelta(**later)).isoformat()


def seen(api):
    return (
        api.history(),
        api.history("new"),
        api.get("compare", head=HEAD),
        api.get("tags"),
        api.get("trace", run="undated"),
    )


def test_an_export_imports_back_whole(api, command, reach, tmp_path):
    fill(api)
    file, before = tmp_path / "engine.jsonl", seen(api)
    assert [commit for commit, _ in before[0]] == [BASE, "dddddd", "cccccc"]
    command("export", "--output", file)
    assert "'admin'" in command("upload", file, env=reach("copy"), status=2)
    assert "--default-branch main" in command(
        "upload", file, env=reach("t", "admin", default_branch="t"), status=2
    )

    copy = reach("copy", "admin") | {"HOLDPACE_MAX_FILE_BYTES": "100"}
    assert command("upload", file, env=copy).stdout == "stored: 12 lines; already stored: 0\n"
    assert command("upload", file, env=copy).stdout == "stored: 0 lines; already stored: 12\n"
    assert command("export", env=copy).stdout.splitlines()[1:] == file.read_text().splitlines()[1:]
    api.root, api.headers = "/api/v1/projects/copy", api.token("read", "copy")
    assert seen(api) == before


@on_sqlite
def test_an_export_that_is_not_whole_is_refused_and_one_may_come_through_a_pipe(
    api, command, reach, tmp_path
):
    for commit in (BASE, HEAD):
        api.post(run(commit, {"resnet": 1}))
    text, file, copy = command("export").stdout, tmp_path / "a.jsonl", reach("copy")
    lines = text.splitlines(keepends=True)
    for damaged, words in [
        (lines[:-1], "last line is missing"),
        ([lines[0], *lines[2:]], "counts 2"),
        ([*lines[:2], lines[2][:40]], "line 3: column"),
        (lines * 2, "follows the end"),
    ]:
        file.write_text("".join(damaged))
        assert words in command("upload", file, env=copy, status=2)
    assert holdpace("upload", "-", stdin=text, env=copy).stdout == "stored: 2 lines; already stored: 0\n"
    file.write_text(text, "utf-16", newline="\r\n")
    assert command("upload", file, env=copy).stdout == "stored: 0 lines; already stored: 2\n"
    assert "401" in command("export", "--output", file, env={"HOLDPACE_TOKEN": "wrong"}, status=2)
    assert file.read_text("utf-16") == text


@on_sqlite
def test_csv_has_a_row_for_each_value_and_no_formula(api, command, tmp_path, monkeypatch):
    monkeypatch.setattr("holdpace_service.transfer.exporter._PIECE_BYTES", 10)
    monkeypatch.setattr("holdpace_service.transfer.exporter._ROWS_AT_ONCE", 2)
    monkeypatch.setattr("holdpace_service.web.streaming._PIECE_BYTES", 10)
    api.post(run(BASE, [result("=1+1", metric(-1, 2), {"batch": 8}), result("broken", "crash")]))
    api.post(run(HEAD, [result("paired", 3, base={"metrics": [metric(4)]})], base_commit=BASE))
    command("export", "--output", tmp_path / "a.csv")
    rows = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text()))
    assert [
        tuple(row[name] for name in ("benchmark", "params", "side", "status", "value")) for row in rows
    ] == [
        ("'=1+1", "batch=8", "head", "ok", "-1.0"),
        ("'=1+1", "batch=8", "head", "ok", "2.0"),
        ("broken", "", "head", "crash", ""),
        ("paired", "", "head", "ok", "3.0"),
        ("paired", "", "base", "ok", "4.0"),
    ]


@on_sqlite
def test_the_testbeds_of_a_csv_export_are_not_merged(api, command, reach, tmp_path):
    api.post(run(BASE, {"resnet": 1}, testbed="slow"))
    api.post(run(HEAD, {"resnet": 2}))
    file, copy = tmp_path / "a.csv", reach("copy") | {"HOLDPACE_TESTBED": "gpu"}
    command("export", "--output", file)
    assert "several testbeds" in command("upload", file, env=copy, status=2)
    assert "several testbeds" in command("upload", file, "--ignore-columns", "#details", env=copy).stderr
