"""What the limits allow is taken. `test_memory.py` has what lies just past them."""

import gzip
import json

from holdpace.limits import Limits
from holdpace_service.web.json_size import check_json_size
from tests.support.runs import BASE, metric, result, run

LIMITS = Limits()


def test_a_run_at_every_limit_is_stored(sqlite_api):
    api, nested = sqlite_api, {}
    for _ in range(LIMITS.max_nesting - 2):
        nested = {"inner": nested}
    names = [f"{number:é>{LIMITS.max_name_length}}" for number in range(LIMITS.max_metrics)]
    results = [
        result(names[0], [metric(1, name=name) for name in names], dict.fromkeys(names[:32], names[0])),
        result("values", metric(*[1] * LIMITS.max_values)),
        result("talkative", "crash", message=f"first {'x' * 2**20} last"),
    ]
    results += [result(str(number), "skipped") for number in range(LIMITS.max_results - len(results))]
    body = json.dumps(run(BASE, results, id="full", testbed=names[0], environment=nested))
    packed = gzip.compress(body.ljust(LIMITS.max_body_bytes).encode(), 1)
    answer = api.http.post(
        f"{api.root}/runs", content=packed, headers=api.headers | {"Content-Encoding": "gzip"}
    )
    assert answer.status_code == 201, answer.text

    stored = api.get("runs/full")
    message = stored["results"][2]["message"]
    assert (len(stored["results"]), stored["environment"]) == (LIMITS.max_results, nested)
    assert (message[:5], message[-4:]) == ("first", "last")
    assert LIMITS.max_message_bytes - 2 <= len(message) <= LIMITS.max_message_bytes


def test_the_most_metrics_may_each_have_the_most_values():
    samples = f"[{'1, ' * (LIMITS.max_values - 1)}1]"
    check_json_size(f"[{','.join([samples] * LIMITS.max_metrics)}]", LIMITS)
