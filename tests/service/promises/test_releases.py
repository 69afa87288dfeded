"""Programs written against a release keep working, and what it stored opens whole."""

import copy
import gzip
import json

import pytest

from tests.service.promises.compatibility import broken_commands, broken_names, broken_routes, lost
from tests.service.promises.record import RELEASES, count_rows
from tests.support.api import Api
from tests.support.commands import holdpace
from tests.support.databases import migrated
from tests.support.runs import run
from tests.support.surface import describe_api, describe_commands, describe_python

every_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)


def read(release, name):
    text = (release / f"{name}.json").read_text()
    # Migration 10 renames this value.
    text = text.replace('"branch":"(no branch)"', '"branch":"HEAD"')
    # An alert's title is not stored, and is worded at each request.
    return json.loads(text.replace('% worse"', '% slower"'))


@every_release
def test_its_database_opens_whole_and_takes_new_runs(release, database_url, tmp_path):
    file = tmp_path / ("holdpace.db" if database_url.startswith("sqlite") else "backup.db")
    file.write_bytes(gzip.decompress((release / "holdpace.db.gz").read_bytes()))
    if file.name == "backup.db":
        holdpace("database", "restore", file, env={"HOLDPACE_DATABASE_URL": database_url})
    stored = read(release, "stored")
    with migrated(database_url) as opened:
        rows = count_rows(opened)
        assert {name: count for name, count in stored["rows"].items() if rows.get(name, count) < count} == {}
        api = Api(opened)
        api.headers = stored["headers"]
        assert list(lost(stored["answers"], {path: api.get(path) for path in stored["answers"]})) == []

        assert api.get("compare", head=stored["answers"]["pulls/1"]["pushes"][0]["head"])["verdict"] == "fail"
        api.post(stored["answers"]["runs/ci-0"], 200)
        before = api.get("history", benchmark="resnet")["series"][0]["points"]
        api.post(run("abcdef", stored["answers"]["runs/ci-0"]["results"]))
        assert api.get("history", benchmark="resnet")["series"][0]["points"][:-1] == before


@every_release
def test_its_export_imports(release, api, command, reach):
    command("upload", release / "export.jsonl", env=reach(role="admin"))
    stored = read(release, "stored")["answers"]
    carried = {
        path: stored[path]
        for path in stored
        if path.startswith(("runs/", "history", "tags", "trace", "housekeeping"))
    }
    assert list(lost(carried, {path: api.get(path) for path in carried})) == []


@every_release
def test_its_routes_flags_and_names_are_still_served(release):
    assert list(broken_routes(read(release, "openapi"), describe_api())) == []
    assert list(broken_commands(read(release, "commands"), describe_commands())) == []
    assert list(broken_names(read(release, "python"), describe_python())) == []


def schemas(api):
    return api["components"]["schemas"]


@pytest.mark.parametrize(
    ("name", "check", "change"),
    [
        ("openapi", broken_routes, lambda api: api["paths"].pop("/healthz")),
        ("openapi", broken_routes, lambda api: schemas(api)["Row"]["properties"].pop("change")),
        (
            "openapi",
            broken_routes,
            lambda api: schemas(api)["Point"]["properties"]["value"].update(type="string"),
        ),
        ("openapi", broken_routes, lambda api: schemas(api)["NewJob"]["required"].append("testbed")),
        ("openapi", broken_routes, lambda api: schemas(api)["Result"]["properties"]["status"]["enum"].pop()),
        ("commands", broken_commands, lambda commands: commands["agent"].pop()),
        ("commands", broken_commands, lambda commands: commands["ab"][2]["choices"].pop()),
        ("commands", broken_commands, lambda commands: commands["run"][0].update(required=True)),
        ("python", broken_names, lambda names: names["holdpace.compare"].reverse()),
        ("python", broken_names, lambda names: names.pop("holdpace.find_changes")),
    ],
)
def test_a_break_would_be_noticed(name, check, change):
    old = read(RELEASES / "0.1.0", name)
    new = copy.deepcopy(old)
    change(new)
    assert list(check(old, new))
