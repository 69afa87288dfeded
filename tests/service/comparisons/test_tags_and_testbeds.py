"""Tags, testbeds, environments, CSV and the project's rules."""

import csv
import io

from holdpace_service.housekeeping.record import list_entries
from holdpace_service.housekeeping.tags import set_tag
from holdpace_service.projects.store import find_project
from tests.support.housekeeping import edit, outcomes, put_rules
from tests.support.runs import BASE, HEAD, metric, result, run


def tags(api):
    return {tag["reference"]: tag["commit"] for tag in api.get("tags")["tags"]}


def test_tags_come_from_runs_a_forge_and_an_admin(api):
    api.post(run(BASE, {"resnet": 100}, tags=["v1", "nightly", "20260105"]))
    api.post(run(HEAD, {"resnet": 80}, tags=["v2", "nightly"]))
    api.post(run("cccccc", {"resnet": 1}, tags=["v1"], pull_request=7))
    assert tags(api) == {"v1": BASE, "v2": HEAD, "nightly": HEAD, "tags/20260105": BASE}
    release = api.get("compare", base="v1", head="v2")
    assert (release["verdict"], release["base_commit"], release["head_commit"]) == ("fail", BASE, HEAD)
    assert 'The base is the tag "v1".' in release["notes"]
    assert api.get("compare", 422, base="nigthly", head="v2")["detail"].endswith("did you mean 'nightly'?")

    assert api.get("compare", base="tags/20260105", head="v2")["verdict"] == "fail"
    as_a_commit = api.get("compare", base="20260105", head="v2")
    assert as_a_commit["verdict"] == "incomplete"
    assert 'For the tag, write "tags/20260105".' in as_a_commit["notes"][-1]

    edit(api, "tag", name="v1", commit=HEAD)
    edit(api, "untag", name="nightly")
    api.post(run(BASE, {"resnet": 100}, tags=["v1", "nightly"]))
    with api.database.writing() as connection:
        project = find_project(connection, "engine")
        for _ in range(2):
            set_tag(connection, project, "v3", "cccccc")
        assert [entry.by for entry in list_entries(connection, project)][2:] == ["forge"]
    assert tags(api) == {"v1": HEAD, "v2": HEAD, "v3": "cccccc", "tags/20260105": BASE}


def test_two_testbeds_line_up_and_give_no_verdict(api):
    for testbed, rates in (("a", (100, 100, 100, 100)), ("b", (50, 200, 101, "out_of_memory"))):
        results = [result(name, rate, {"device": testbed}) for name, rate in zip("wxyz", rates, strict=True)]
        api.post(run(BASE, results, testbed=testbed))
    api.post(run(HEAD, [result("w", 50, {"device": "b"})], testbed="b"))

    comparison = api.get("compare", base_testbed="a", head_testbed="b")
    assert (comparison["across"], comparison["base_commit"], comparison["head_commit"]) == (
        "testbeds",
        BASE,
        BASE,
    )
    assert outcomes(comparison) == (
        "incomplete",
        {"z": "broken", "w": "regressed", "x": "improved", "y": "unchanged"},
    )
    assert not any(row["gated"] or row["params"] for row in comparison["rows"])
    assert (
        "1 failing, 1 worse, 1 better, 1 about the same; geometric mean 0.33% faster" in comparison["summary"]
    )
    report = api.get("compare", base_testbed="a", testbed="b", head=BASE, format="markdown")
    assert "No verdict on the code" in report
    assert "regressed" not in report.lower()

    mixed = api.get("compare", base_testbed="a", head_testbed="b", base=BASE, head=HEAD)
    assert (
        "The two sides are also different commits, so a difference may come from the code." in mixed["notes"]
    )
    assert "head_testbed: is required" in api.get("compare", 422, base_testbed="a")["detail"]
    assert "same testbed" in api.get("compare", 422, base_testbed="a", head_testbed="a")["detail"]
    assert "'c'" in api.get("compare", 422, base_testbed="a", head_testbed="c")["detail"]


def test_two_environments_of_a_testbed(api):
    for commit, driver, rate in ((BASE, "1", 100), (BASE, "2", 80), (HEAD, "2", 80)):
        api.post(run(commit, {"resnet": rate}, environment={"driver": driver}))
    new, old = api.get("environments", testbed="gpu")["environments"]
    assert [(each["environment"], each["runs"]) for each in (new, old)] == [
        ({"driver": "2"}, 2),
        ({"driver": "1"}, 1),
    ]
    assert [each["id"] for each in api.get("environments", commit=HEAD)["environments"]] == [new["id"]]
    assert old["id"] == "ab3346468efe", "addresses hold these ids"

    comparison = api.get("compare", base_environment=old["id"], head_environment=new["id"])
    assert (comparison["across"], comparison["verdict"]) == ("environments", "incomplete")
    assert [(row["base"], row["head"]) for row in comparison["rows"]] == [(100, 80)]
    assert comparison["notes"] == ['The environments differ: "driver" from "1" to "2".']
    assert "two environments" in api.get("compare", 422, base_environment=old["id"])["detail"]
    unknown = api.get("compare", 422, base_environment="0" * 12, head_environment=new["id"])
    assert unknown["detail"].startswith("base_environment:")


def test_csv_keeps_a_formula_as_text(api):
    api.post(run(BASE, {"=cmd()": 100}))
    api.post(run(HEAD, {"=cmd()": 50}))
    [row] = csv.DictReader(io.StringIO(api.get("compare", base=BASE, head=HEAD, format="csv")))
    assert (row["benchmark"], row["change"], row["outcome"]) == ("'=cmd()", "-0.5", "regressed")


def test_the_projects_rules_follow_the_suites_in_plain_and_paired_runs(api):
    api.post(run(BASE, {"resnet": 100}, rules=[{"threshold": 0.5}]))
    api.post(run(HEAD, {"resnet": 80}, branch="pr"))
    pairs = result("resnet", metric(80, 80.1, 79.9, 80), base={"metrics": [metric(100, 100, 100.1, 99.9)]})
    api.post(run("cccccc", [pairs], branch="pr", base_commit=BASE))

    def verdicts():
        return [api.get("compare", base=BASE, head=head)["verdict"] for head in (HEAD, "cccccc")]

    assert verdicts() == ["pass", "fail"]
    put_rules(api, [{"match": "res*", "threshold": 0.1}])
    assert verdicts() == ["fail", "fail"]
    put_rules(api, [{"threshold": 0.3}])
    assert verdicts() == ["pass", "pass"]
    assert put_rules(api, [{"treshold": 0.3}], 422)["detail"].endswith("did you mean 'threshold'?")
    assert api.http.put(f"{api.root}/rules", json={"rules": []}, headers=api.headers).status_code == 403
    api.headers = api.token("admin")
    assert [rule["threshold"] for rule in api.get("rules")["rules"]] == [0.3]
