import json

from tests.support.commands import REPOSITORY, holdpace


def test_the_example_is_measured_and_checked(tmp_path):
    file = tmp_path / "run.json"
    options = ["--device", "cpu", "--samples", "1", "--only", "rms_norm rows=16 cache=warm", "--output", file]
    done = holdpace("run", *options, cwd=REPOSITORY / "examples/torch_op")
    [result] = json.loads(file.read_text())["results"]
    assert (result["status"], result.get("message")) == ("ok", None)
    metrics = {metric["name"]: (metric["unit"], metric["gated"]) for metric in result["metrics"]}
    assert [name for name, (_, gated) in metrics.items() if gated] == ["device_time"]
    assert (metrics["device_time"][0], metrics["host_time"][0], metrics["bandwidth"][0]) == ("s", "s", "B/s")
    assert "Host time" in done.stdout + done.stderr
