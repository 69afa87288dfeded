import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace import HoldpaceError, Metric, Run, read_runs
from holdpace.limits import Limits
from holdpace.params import canonical, params_key, value_text
from holdpace.run_json import json_documents, parse_run
from holdpace.text import cut_middle, decode
from tests.support.runs import BASE, metric, result, run

GOOD = run(BASE, [result("résnet", 100.5, {"batch": 64})], environment={"driver": "1"}, parents=[BASE])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def read(tmp_path, data):
    (tmp_path / "run.json").write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return read_runs(tmp_path / "run.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    text = "\n" + json.dumps(GOOD, indent=1, ensure_ascii=False) + "\n\n"
    assert read(tmp_path, text.replace("\n", ending).encode(encoding)) == [Run.model_validate(GOOD)]


@pytest.mark.parametrize(
    "template",
    [
        "name,time (ms)\n{},1\n",
        "| name | time (ms) |\n|-|-|\n| {} | 1 |\n",
        "test {} ... bench: 12 ns/iter (+/- 1)\n",
        '{{"results": [{{"benchmark": "{}", "status": "crash"}}]}}',
    ],
)
@pytest.mark.parametrize("name", ["café", "µ", "a\u2013b", "größe €"])
def test_a_case_has_one_name_in_every_format_and_encoding(tmp_path, template, name):
    for encoding in ("utf-8", "cp1252", "utf-16-le", "utf-16-be", "utf-32"):
        [run] = read(tmp_path, template.format(name).encode(encoding))
        assert run.results[0].benchmark == name


@pytest.mark.parametrize("stray", [b"\xff", b"\x81", "█".encode()[:2]])
def test_a_stray_byte_in_a_log_changes_no_name(tmp_path, stray):
    log = "矩阵 café  time: [1.0 µs 1.1 µs 1.2 µs]\n".encode()
    assert read(tmp_path, log + stray) == read(tmp_path, b"50% " + stray + b"\n" + log) == read(tmp_path, log)


def test_only_google_benchmarks_rows_may_repeat_a_key(tmp_path):
    row = '{"name": "a", "real_time": 5, "cpu_time": 5, "real_time": 9}'
    [run] = read(tmp_path, f'{{"benchmarks": [{row}]}}'.encode())
    assert run.results[0].metrics[0].samples == [5e-9]
    with pytest.raises(HoldpaceError, match="'real_time' appears twice"):
        read(tmp_path, f'{{"results": [], "environment": {row}}}'.encode())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"samples"', '"sampels"', "results[0].metrics[0].sampels: unknown key, did you mean 'samples'?"),
        ("100.5", '"100.5"', "results[0].metrics[0].samples[0]: must be a valid number (got '100.5')"),
        ("100.5", "true", "samples[0]: must be a valid number"),
        ("100.5", "1e999", "samples[0]: must be a finite number"),
        ("100.5", "", "samples: must not be empty"),
        ("100.5", "9" * 5000, "a number has too many digits"),
        ("[100.5]", '[1], "iterations": [[1], [2]]', "one list for each of the 1 samples"),
        ('"higher"', '"more"', "better: must be 'higher' or 'lower'"),
        ('"ok"', '"fine"', "results[0].status: must be 'ok', 'wrong_output'"),
        ('"batch": 64', '"batch": [64]', "params.batch: must be text, a number"),
        ('"batch": 64', '"batch": 64, "batch": 1', "the key 'batch' appears twice"),
        ('"commit": "aaaaaa"', '"commit": "main"', "commit: must be a commit id"),
        ('"branch"', '"measured_at": "yesterday", "branch"', "measured_at: must be an ISO 8601 time"),
        ('"driver": "1"', '"driver": NaN', "environment"),
        ('"status"', '"base": {"status": "crash"}, "status"', "needs base_commit"),
        ('"gpu",', '"gpu"', "line 1, column"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_field(tmp_path, old, new, message):
    with pytest.raises(HoldpaceError, match=r"run\.json: .*" + re.escape(message)):
        read(tmp_path, json.dumps(GOOD).replace(old, new).encode())


def test_a_mistake_in_one_of_many_runs_names_its_line(tmp_path):
    with pytest.raises(HoldpaceError, match="line 3: results: is required"):
        read(tmp_path, f"{json.dumps(GOOD)}\n\n{{}}\n".encode())
    with pytest.raises(HoldpaceError, match="line 2, column 4: not valid JSON"):
        read(tmp_path, b'{\n"\xe9"}')
    with pytest.raises(HoldpaceError, match="needs at least one metric"):
        read(tmp_path, {"results": [{"benchmark": "a", "status": "ok"}]})


@pytest.mark.parametrize(
    ("setting", "at_the_limit"),
    [
        ("max_results", lambda n: {"results": [result(f"m{i}", 1) for i in range(n)]}),
        ("max_metrics", lambda n: {"results": [result("m", [metric(1, name=f"m{i}") for i in range(n)])]}),
        ("max_values", lambda n: {"results": [result("m", metric(1, iterations=[[1] * n]))]}),
        ("max_name_length", lambda n: {"results": [result("m" * n, 1)]}),
        ("max_params", lambda n: {"results": [result("m", 1, {f"p{i}": 1 for i in range(n)})]}),
        (
            "max_nesting",
            lambda n: {"results": [], "environment": {"a": json.loads("[" * (n - 2) + "]" * (n - 2))}},
        ),
        ("max_file_bytes", lambda n: b'{"results": []}'.ljust(n)),
    ],
)
def test_each_limit_is_a_setting_that_the_refusal_names(tmp_path, monkeypatch, setting, at_the_limit):
    monkeypatch.setenv(f"HOLDPACE_{setting.upper()}", "20")
    assert len(read(tmp_path, at_the_limit(20))) == 1
    with pytest.raises(HoldpaceError, match=f"limit of 20 .*HOLDPACE_{setting.upper()}"):
        read(tmp_path, at_the_limit(21))


def test_a_long_log_is_cut_in_the_middle_and_not_refused(tmp_path):
    [read_back] = read(tmp_path, {"results": [result("m", "crash", log="start" + "é" * 100_000 + "end")]})
    log = read_back.results[0].log
    assert (log[:5], log[-3:], 65_000 < len(log.encode()) <= 65_536) == ("start", "end", True)


@given(st.text(), st.integers(1, 40))
def test_cutting_never_exceeds_the_limit(text, limit):
    assert len(cut_middle(text, limit).encode()) <= limit


@settings(max_examples=500)
@given(st.data())
def test_no_value_in_any_place_ends_in_a_traceback(data):
    document = json.loads(json.dumps(GOOD))
    holder = document
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
            break
        holder = holder[key]
    holder[key] = data.draw(JSON)
    try:
        parsed = parse_run(document, Run, Limits())
    except HoldpaceError as error:
        message = str(error)
    else:
        assert Run.model_validate_json(parsed.to_json()).digest() == parsed.digest()
        message = "accepted"
    assert message.encode()


@given(st.binary(max_size=30))
def test_any_bytes_are_json_or_a_clear_error(data):
    try:
        lines = [line for line, _ in json_documents(decode(data), Limits())]
    except HoldpaceError as error:
        lines = [int(re.match(r"line (\d+)", str(error))[1])]
    assert all(line >= 1 for line in lines)


@given(
    st.integers(-(10**30), 10**30)
    | st.floats(allow_nan=False, allow_infinity=False, max_value=1e90, min_value=-1e90)
    | st.booleans()
)
def test_a_param_and_its_spelling_are_one_value(value):
    assert params_key({"p": canonical(value_text(value))}) == params_key({"p": canonical(value)})


def test_params_that_only_look_alike_stay_apart():
    assert len({params_key({"p": canonical(value)}) for value in (64, 64.0, "64", "64.0")}) == 1
    different = (1, True, "01", "1.10", 1.1, "1e3", 1000, "nan", "fp16", "FP16", None)
    assert len({params_key({"p": canonical(value)}) for value in different}) == len(different)


@pytest.mark.parametrize(
    ("unit", "kept", "value"),
    [
        ("ms", "s", 0.002),
        ("\u00b5s", "s", 2e-6),
        ("\u03bcs", "s", 2e-6),
        ("Seconds", "s", 2),
        ("ns/op", "s/op", 2e-9),
        ("MiB", "B", 2 << 20),
        ("GB/s", "B/s", 2e9),
        ("ops/ms", "ops/s", 2000),
        ("Mb/s", "Mb/s", 2),
        ("inferences/sec", "inferences/s", 2),
    ],
)
def test_times_are_kept_in_seconds_and_sizes_in_bytes(unit, kept, value):
    read_back = Metric.model_validate(metric(2, unit=unit))
    assert (read_back.unit, read_back.samples) == (kept, [value])
