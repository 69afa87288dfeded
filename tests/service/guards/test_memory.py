"""Input past a limit, sent to a real service process whose memory is capped and watched."""

import gzip
import http.client
import json
import re
import resource
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest

from holdpace_service.web.bodies import read_body
from tests.service.guards.routes import QUERY, routes_of
from tests.service.guards.stock import LEASE
from tests.support.runs import BASE, metric, result, run
from tests.support.service import Service

MIB = 1 << 20
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@contextmanager
def capped(stocked, own_ports):
    """Gives a client, and a function that says by how many MiB the service's peak has grown."""
    # The background work would call the mocks from a process whose connections are not checked.
    stocked.call("DELETE", "forge")
    stocked.call("DELETE", "channels/chat")
    with Service(str(stocked.api.database.url)) as service:
        url, pid = service.url, service.process.pid
        own_ports.add(int(url.rpartition(":")[2]))

        def mib(name):
            return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10

        with httpx2.Client(base_url=url, headers=stocked.tokens["admin"], timeout=120) as client:
            client.get("/healthz")
            idle = mib("VmHWM")
            resource.prlimit(pid, resource.RLIMIT_AS, [(mib("VmSize") + 2048) * MIB] * 2)
            yield client, lambda: mib("VmHWM") - idle
            assert client.get("/healthz").status_code == 200


def listed(item, size=32 * MIB - 1000):
    return b"[" + (item + b",") * (size // (len(item) + 1)) + item + b"]"


def past_the_limits():
    def of(*results, **more):
        return run(BASE, list(results), **more)

    nested = {}
    for _ in range(32):
        nested = {"inner": nested}
    return {
        "MAX_RESULTS": of(*[{}] * 20_001),
        "MAX_METRICS": of(result("a", [metric(1, name=str(number)) for number in range(101)])),
        "MAX_VALUES": of(result("a", metric(*[1] * 100_001))),
        "MAX_NAME_LENGTH": of(result("a" * 1001, 1)),
        "MAX_PARAMS": of(result("a", 1, dict.fromkeys(map(str, range(33)), 1))),
        "MAX_NESTING": of(environment=nested),
        "finite": of(result("a", float("nan"))),
        "finite number": of(result("a", 1, {"batch": float("-inf")})),
        "environment": of(environment={"clock": float("inf")}),
        "control character": of(result("a\x1b", 1)),
        "the same case": of(result("a", 1, {"batch": 64}), result("a", 2, {"batch": "64"})),
    }


def test_each_limit_is_refused_on_every_route_in_little_memory(stocked, own_ports):
    bomb = gzip.compress(b" " * 64 * MIB, 1)
    routes = [route for route in routes_of(stocked.api.app) if route.method not in ("GET", "HEAD")]
    with capped(stocked, own_ports) as (client, growth):

        def refused(route, cause, content, **headers):
            answer = route.call(client, stocked, content=content, headers=headers)
            assert (answer.status_code in (413, 422), cause in answer.text) == (True, True), (
                route,
                answer.text,
            )

        for route in routes:
            if not route.path.startswith("/api"):
                refused(route, "at most", iter([b" " * MIB]))
            elif read_body in route.dependencies:
                assert status_of_an_announced_terabyte(client, route, stocked) == 413
                refused(route, "MAX_BODY_BYTES", iter([b" " * MIB] * 34))
                refused(route, "MAX_BODY_BYTES", bomb, **{"Content-Encoding": "gzip"})
                if route.need != "signature":
                    refused(route, "MAX_NESTING", b"[" * MIB)
        by_end = {route.path.rpartition("/")[2]: route for route in routes}
        for cause, bad in past_the_limits().items():
            refused(by_end["runs"], cause, json.dumps(bad))
            refused(by_end["import"], cause, json.dumps(bad))
            refused(by_end["report"], cause, json.dumps({"lease": LEASE, "ending": "done", "run": bad}))
        refused(by_end["runs"], "MAX_BODY_BYTES", listed(b"0"))
        assert growth() < 300

        keys = b"{" + b",".join(b'"%d":0' % number for number in range(500_000)) + b"}"
        wrong = b'{"name":"a","unit":"s","better":"lower","samples":%b}' % listed(b"null", 400_000)
        faults = b'{"results":%b}' % listed(
            b'{"benchmark":"a","metrics":%b}' % listed(wrong, 4 * MIB), 12 * MIB
        )
        for cause, body in (
            ("MAX_NESTING", b"[" * 32 * MIB),
            ("lists and objects", listed(b"[  ]")),
            ("keys and texts", listed(b'"ab"')),
            ("MAX_VALUES", keys),
            ("must be a valid number", faults),
            ("MAX_VALUES", b'{"results":[{"metrics":[{"samples":%b}]}]}' % listed(b"1.5")),
            ("conditions", b'{"results":[{"conditions":%b}]}' % listed(b"{}", 2 * MIB)),
            # About the most that is parsed before it is refused.
            ("must be an object", listed(b'{"a":"bcdefghijklm"}')),
        ):
            refused(by_end["runs"], cause, body)
        assert growth() < 700


def status_of_an_announced_terabyte(client, route, stocked):
    """None of it is sent."""
    headers = stocked.tokens["admin"] | {"Content-Length": str(1 << 40)}
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=120)) as connection:
        connection.request(route.method, f"{route.url(stocked)}?run={QUERY['run']}", headers=headers)
        return connection.getresponse().status
