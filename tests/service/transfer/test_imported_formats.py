import json

from holdpace import compare
from holdpace.run_metadata import for_upload, with_metadata
from tests.support.tables import read


def send(api, text, status=201, **fields):
    for run in read(text):
        where = {"branch": "main", "testbed": run.testbed or "gpu"} | fields
        api.post(json.loads(for_upload(with_metadata(run, **where)).to_json()), status)


def test_a_history_with_no_dates_keeps_its_order_and_goes_in_once(api):
    points = [("c" * 6, 3), ("a" * 6, 1), ("d" * 6, 4), ("b" * 6, 2)]
    rows = [f"{commit},resnet,{value}\n" for commit, value in points]
    send(api, "commit,name,fps\n" + "".join(rows))
    send(api, "commit,name,fps\n" + "".join(rows[2:]), status=200)
    assert api.history() == points


def test_coverage_stands_beside_the_benchmarks(api):
    for commit, file, missed in (("aaaaaa", "old.c", 10), ("bbbbbb", "new.c", 11)):
        lines = "".join(f"DA:{number},{int(number > missed)}\n" for number in range(1, 101))
        send(api, "name,fps\nresnet,100", commit=commit)
        send(api, f"SF:{file}\n{lines}end_of_record", commit=commit)
    shown = api.get("compare", base="aaaaaa", head="bbbbbb", format="markdown")
    assert "Fail: 1 regressed, 1 unchanged" in shown
    assert "1.00 points lower" in shown


def test_the_exported_csv_reads_back(api):
    rate = {"name": "Rate", "unit": "GFLOPS", "better": "lower", "samples": [1.234, 2e-9]}
    size = {"name": "size", "unit": "B", "better": "higher", "gated": False, "samples": [-3.0]}
    params = {"Mode": "a b, c", "version": "1.10", "on": True, "n": 4, "none": None}
    results = [
        {"benchmark": "=net", "params": params, "metrics": [rate, size]},
        {"benchmark": "total", "status": "timeout", "message": None},
    ]
    paired = [{"benchmark": "net", "metrics": [rate], "base": {"metrics": [rate | {"samples": [5.0, 6.0]}]}}]
    where = {"branch": "main", "testbed": "gpu", "measured_at": "2026-01-05T10:00:00Z"}
    runs = [
        {"id": "1", "commit": "012345", "results": results, **where},
        {
            "id": "2",
            "commit": "abcdef",
            "base_commit": "012345",
            "pull_request": 7,
            "results": paired,
            **where,
        },
    ]
    for run in runs:
        api.post(run)
    assert read(api.get("export", format="csv")) == read("\n".join(map(json.dumps, runs)))


def test_a_doubt_outlives_the_exported_csv(api):
    send(api, "kernel,time_ms\na,12\nz,100\n", commit="aaaaaa")
    send(api, "kernel,time_ms\na,12\nz,90", commit="bbbbbb")
    stored = api.get("compare", base="aaaaaa", head="bbbbbb")["verdict"]
    base, head = read(api.get("export", format="csv"))
    assert (stored, compare([base], [head]).verdict) == ("incomplete", "incomplete")
