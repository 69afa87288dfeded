import json

from holdpace.placing import for_upload, place
from tests.support.tables import read


def send(api, text, status=201, **fields):
    for run in read(text):
        where = {"branch": "main", "testbed": run.testbed or "gpu"} | fields
        api.post(json.loads(for_upload(place(run, **where)).to_json()), status)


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
    assert "-1.00 points" in shown
