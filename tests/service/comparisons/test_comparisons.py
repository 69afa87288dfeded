"""The comparison route: its formats, how commits are named, and which runs it picks."""

from tests.support.runs import BASE, HEAD, result, run


def outcomes(comparison):
    return comparison["verdict"], [(row["benchmark"], row["outcome"]) for row in comparison["rows"]]


def test_a_comparison_as_json_markdown_and_a_page(api):
    api.post(run(BASE, [result("resnet50", 6951.81, {"batch": 64})]))
    api.post(run(HEAD, [result("resnet50", 6592.64, {"batch": 64})], branch="pr", base_commit=BASE))
    [row] = api.get("compare", base=BASE, head=HEAD)["rows"]
    expected = {"benchmark": "resnet50", "params": {"batch": 64}, "testbed": "gpu", "metric": "rate"}
    expected |= {
        "unit": "inferences/s",
        "gated": True,
        "base": 6951.81,
        "head": 6592.64,
        "outcome": "regressed",
    }
    assert expected.items() <= row.items()
    assert round(row["change"], 4) == -0.0517
    page = api.http.get(f"/projects/engine/compare?head={HEAD}", headers=api.headers).text
    for shown in (api.get("compare", head=HEAD, format="markdown"), page):
        assert all(
            text in shown
            for text in ("Fail", "1 regressed", "6,592.64", "5.17% slower", BASE, HEAD, "3% threshold")
        )


def test_a_commit_without_runs_is_never_a_pass(api):
    api.post(run(HEAD, {"resnet": 1}))
    assert outcomes(api.get("compare", base=BASE, head=HEAD)) == ("incomplete", [("resnet", "new")])
    assert outcomes(api.get("compare", base=HEAD, head=BASE)) == ("incomplete", [("resnet", "missing")])
    assert outcomes(api.get("compare", base=HEAD, head=HEAD, testbed="absent")) == ("incomplete", [])


def test_a_unique_prefix_names_a_commit_and_an_ambiguous_one_is_refused(api):
    one, other = "abcdef1" + "0" * 33, "abcdef2" + "0" * 33
    api.post(run(one, {"resnet": 100}))
    api.post(run(one[:9], {"bert": 100}))
    api.post(run("123456", {"resnet": 100, "bert": 100}))
    comparison = api.get("compare", base="ABCDEF", head="123456" + "f" * 34)
    assert (comparison["verdict"], comparison["base_commit"], len(comparison["rows"])) == ("pass", one, 2)

    api.post(run(other, {"resnet": 1}))
    assert (
        f"base: abcdef is ambiguous: it starts {one} and {other}"
        in api.get("compare", 422, base="abcdef", head=one)["detail"]
    )
    assert "commit: abcdef is ambiguous" in api.post(run("abcdef", {"resnet": 1}, id="vague"), 422)["detail"]
    api.get("runs/vague", 404)


def test_shards_combine_and_a_re_run_cannot_turn_the_verdict(api):
    cases = [{"benchmark": "resnet"}, {"benchmark": "bert"}]
    api.post(run(BASE, {"resnet": 100, "bert": 100}, id="base"))
    api.post(run(HEAD, {"resnet": 100}, cases=cases, branch="pr"))
    assert api.get("compare", base=BASE, head=HEAD)["verdict"] == "incomplete"
    api.post(run(HEAD, {"bert": 80}, cases=cases, branch="pr"))
    api.post(
        run(HEAD, {"resnet": 100, "bert": 100}, id="again", measured_at="2000-01-01T00:00:00Z", branch="pr")
    )
    assert outcomes(api.get("compare", base=BASE, head=HEAD)) == (
        "fail",
        [("bert", "regressed"), ("resnet", "unchanged")],
    )
    assert api.get("compare", base_run="base", head_run="again")["verdict"] == "pass"


def test_testbeds_are_compared_apart(api):
    for testbed, base, head in (("fast", 1000, 1000), ("slow", 10, 9)):
        api.post(run(BASE, {"resnet": base}, testbed=testbed))
        api.post(run(HEAD, {"resnet": head}, testbed=testbed, branch="pr"))
    rows = api.get("compare", base=BASE, head=HEAD)["rows"]
    assert [(row["testbed"], row["outcome"]) for row in rows] == [
        ("slow", "regressed"),
        ("fast", "unchanged"),
    ]
    assert api.get("compare", base=BASE, head=HEAD, testbed="fast")["verdict"] == "pass"


def test_a_bad_request_names_its_field(api):
    assert api.get("compare", 422, base=BASE)["detail"].startswith("head: is required")
    assert api.get("compare", 422, base="main", head=HEAD)["detail"].startswith("base: must be a commit id")
    assert api.get("compare", 422, base=BASE, head=HEAD, format="pdf")["detail"].startswith("format: must be")
    assert api.get("compare", 404, base=BASE, head_run="absent")["detail"].startswith("head_run:")


def test_a_test_merge_is_compared_with_its_own_base_alone(api):
    for base, head in [("aaaaaa", 100), ("cccccc", 50)]:
        api.post(run(base, {"resnet": head}))
        api.post(
            run(HEAD, {"resnet": head}, pull_request=1, base_commit=base, merge_commit=base[0] + "0" * 6)
        )
    for asked, base in [({}, "cccccc"), ({"base": "aaaaaa"}, "aaaaaa")]:
        found = api.get("compare", head=HEAD, **asked)
        assert (found["base_commit"], found["verdict"], found["rows"][0]["change"]) == (base, "pass", 0)


def test_a_pull_requests_run_is_no_baseline_for_a_commit_that_has_its_own(api):
    api.post(run(BASE, {"resnet": 1}, branch="visitor:main", pull_request=9))
    api.post(run(BASE, {"resnet": 100}))
    api.post(run(HEAD, {"resnet": 50}, pull_request=1))
    assert api.get("compare", base=BASE, head=HEAD)["verdict"] == "fail"
