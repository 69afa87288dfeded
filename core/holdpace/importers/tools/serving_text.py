"""Reading what vLLM's and SGLang's benchmarks print. A log may hold many launches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.source import Source
from holdpace.importers.tools import sglang_batches
from holdpace.importers.tools.printed import NUMBER, log_matches, number
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format
from holdpace.importers.tools.serving import (
    count_requests,
    is_one_burst,
    model_name,
    request_rate,
    token_rate,
    unfinished,
    with_gated_latencies,
    without_prefix,
)
from holdpace.importers.tools.serving_json import has_reports

_TITLE = pattern(r"= (?:Serving|Offline Throughput) Benchmark Result")
_THROUGHPUT = pattern(
    rf"\bThroughput: ({NUMBER}) requests/s"
    rf"(?:, ({NUMBER}) (?:total )?tokens/s(?:, ({NUMBER}) output tokens/s)?|(?!,))"
)
_AVERAGE_LATENCY = pattern(rf"\bAvg latency: {NUMBER} seconds")
_SUCCESSFUL = pattern(r"\bSuccessful requests: ++\d")
_RATE_LINE = pattern(r"\b(?:Request|token) throughput[^:\n]{0,20}: ")
_ARGUMENTS = pattern(r"(?:Namespace|TrafficArgs)\((?=[^\n]*\bnum_(?:prompts|iters)=)")
_TRIAL = pattern(r"Starting initial single prompt test run|Starting warmup with \d++ sequences")
_CLUES = ("hroughput", "latency: ", "Benchmark Result", "Starting initial", "Starting warmup", "Warmup Begin")
_SGLANG = pattern(
    r"\b(?:Backend|Max request concurrency): |benchmark_args=|Starting warmup with \d++ sequences"
)
# The steps of a launch, in order. Any may be absent.
_STEPS = (
    pattern(f"benchmark_args={_ARGUMENTS.pattern}"),
    _ARGUMENTS,
    _TRIAL,
    pattern(r".{0,80}Starting main benchmark run"),
    pattern(r"Traffic (?:request rate|ramp-up strategy): \S++$"),
    pattern(f".{{0,2000}}{_TITLE.pattern}"),
    pattern(f"{_SUCCESSFUL.pattern}|{_THROUGHPUT.pattern}|{_AVERAGE_LATENCY.pattern}"),
)
_MAIN_RUN, _RATE_STEP, _TITLE_STEP, _RESULT = range(3, 7)
_OPTION = re.compile(r"\b(\w++)=('[^']*+'|[^,()\s]++)")
_FIGURE = pattern(r"([a-z\d][\w %.-]{0,60}?)(?: \(([^()]{1,20})\))?: ++(\S++)(?: ([a-z/]++))?$")
_PROGRESS = re.compile(r"\d++%\|[^|]*+\| *+\d++/(\d++) ")
_LATENCY = re.compile(r"(mean|median|p[\d.]++) (\w++|e2e latency)|latency (?:mean|median|p\d++)")
_PERCENTILE = re.compile(r"([\d.]++)% percentile latency")
_CLOSING = re.compile(r"={40,}$")
_CONCURRENCY = ("maximum request concurrency", "max request concurrency")
_NOT_SET = ("None", "not", "inf")
# The options that say what was measured. Those of a data set start with its name.
_SIZES = ("input_len", "output_len", "batch_size", "tensor_parallel_size", "num_prompts", "dataset_name")
# These data sets need not have `num_prompts` requests.
_OF_THEIR_OWN_SIZE = ("generated-shared-prefix", "mooncake", "prefix_repetition")


@dataclass
class _Launch:
    """One launch's lines, and what they say. `figures` has each label's value, unit and line."""

    step: int = -1
    lines: list[LogLine] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    figures: dict[str, tuple[str, str, LogLine]] = field(default_factory=dict)
    throughput: list[float | None] = field(default_factory=list)
    sent: int | None = None
    is_closed: bool = False

    def add(self, text: str, line: LogLine) -> None:
        self.lines.append(line)
        if self.is_closed:
            return
        if _ARGUMENTS.search(text):
            self.options |= {key: value.strip("'") for key, value in _OPTION.findall(text)}
        elif found := _THROUGHPUT.match(text):
            self.throughput = [number(each, line) if each else None for each in found.groups()]
        elif (found := _PROGRESS.match(text)) and self.step in (_MAIN_RUN, _RATE_STEP):
            self.sent = int(found[1][:18])
        elif found := _FIGURE.match(text.replace("not set", "None")):
            self.figures.setdefault(found[1].lower(), (found[3], (found[2] or found[4] or "").lower(), line))
        self.is_closed = self.step == _RESULT and bool(_CLOSING.match(text))

    def text(self, *labels: str) -> str | None:
        """The value of the first of these labels that was printed."""
        return next((self.figures[label][0] for label in labels if label in self.figures), None)

    def number(self, label: str) -> float | None:
        value, _, line = self.figures.get(label, (None, None, None))
        return number(value, line) if value and line else None


def _launches(source: Source) -> Iterator[_Launch]:
    launch = _Launch()
    for line in _whole_lines(source):
        text = without_prefix(line.text)
        step = next((index for index, mark in enumerate(_STEPS) if mark.match(text)), None)
        # SGLang prints the rate below its title.
        if step is not None and (step, launch.step) != (_RATE_STEP, _TITLE_STEP):
            if step <= launch.step:
                yield launch
                launch = _Launch()
            launch.step = step
        launch.add(text, line)
    if launch.step >= 0:
        yield launch


def _whole_lines(source: Source) -> list[LogLine]:
    """The log's lines, without a last one that may be cut within a number."""
    may_be_cut = source.lines and not source.log.endswith(("\n", " "))
    is_whole = not may_be_cut or re.search(
        r"(?:: ++[\d,]++\.\d\d|=|seconds|tokens/s)$", source.lines[-1].text
    )
    return source.lines if is_whole else source.lines[:-1]


def _result(launch: _Launch) -> ToolResult:
    model = model_name(launch.options.get("model", launch.options.get("model_path")))
    result = ToolResult(None if model == "None" else model, dict(_params(launch)))
    if launch.step != _RESULT:
        return unfinished(result, launch.lines)
    if launch.throughput:
        requests, total, output = launch.throughput
        rates = [token_rate("token_rate", total), request_rate(requests), token_rate("output_rate", output)]
        average = MetricValue("e2el_mean", launch.number("average latency"), "s", gated=True)
        result.values = [value for value in (*rates, average) if value.number is not None]
    elif "successful requests" in launch.figures:
        _read_block(result, launch)
        if result.status == "ok" and not launch.is_closed:
            result.cut_short = "possibly"
    else:
        result.values = [MetricValue("latency_mean", launch.number("avg latency"), "s")]
        for label in filter(None, map(_PERCENTILE.fullmatch, launch.figures)):
            result.values.append(MetricValue(f"latency_p{label[1]}", launch.number(label[0]), "s"))
    return result


def _params(launch: _Launch) -> Iterator[tuple[str, str]]:
    options = launch.options
    of_data_set = (f"{options.get('dataset_name')}_{size}_len" for size in ("input", "output", "prefix"))
    settings = {key: options.get(key) for key in (*_SIZES, *of_data_set)}
    settings["backend"] = launch.text("backend")
    settings["request_rate"] = _rate_of(launch)
    settings["max_concurrency"] = launch.text(*_CONCURRENCY)
    for key, value in settings.items():
        if value and value not in (*_NOT_SET, "0"):
            yield key, value.rstrip("0").rstrip(".") if re.fullmatch(r"\d++\.\d++", value) else value


def _rate_of(launch: _Launch) -> str | None:
    """The request rate, if the launch shows it. Newer versions of vLLM print it only if it is set."""
    labels = "traffic ramp-up strategy", "traffic request rate", "request rate configured", "request rate"
    rate = launch.text(*labels) or launch.options.get("request_rate")
    return rate or ("inf" if "failed requests" in launch.figures else None)


def _read_block(result: ToolResult, launch: _Launch) -> None:
    """Give a result the figures of a block that starts with the successful requests."""
    text, _, of = (launch.text("successful requests") or "").replace(",", "").partition("/")
    line, failed = launch.figures["successful requests"][2], launch.number("failed requests")
    completed, duration = number(text, line), launch.number("benchmark duration")
    requests = launch.number("request throughput")
    if requests is not None and requests < 1 and duration:
        # It is printed with two decimals, which would hide a slowdown.
        requests = completed / duration
    values = [
        token_rate("output_rate", launch.number("output token throughput")),
        request_rate(requests),
        token_rate("token_rate", launch.number("total token throughput")),
        token_rate("input_rate", launch.number("input token throughput")),
    ]
    for label, (_, unit, _) in launch.figures.items():
        if (found := _LATENCY.fullmatch(label)) and unit in ("ms", "s"):
            name = f"{found[2].replace(' ', '_')}_{found[1]}" if found[1] else label.replace(" ", "_")
            values.append(MetricValue(name, launch.number(label), unit))
    result.values = [value for value in values if value.number is not None]
    if not is_one_burst(_rate_of(launch), launch.text(*_CONCURRENCY)):
        result.values = with_gated_latencies(result.values)
    if not launch.is_closed and not any(value.unit in ("ms", "s") for value in result.values):
        unfinished(result, launch.lines)
        return
    asked = number(of, line) if of else launch.sent
    has_own_size = launch.options.get("dataset_name") in _OF_THEIR_OWN_SIZE
    if asked is None and not has_own_size and launch.options.get("num_prompts", "").isdecimal():
        asked = number(launch.options["num_prompts"], line)
    count_requests(result, completed, asked, failed)
    if failed is not None or asked is not None:
        result.definition = f"requests={text}"


def _tool_of(source: Source) -> str | None:
    """The tool whose text a log holds. None if it holds none, or the same figures as JSON."""
    # Most logs are ruled out here, far quicker than by the patterns.
    if not any(word in source.log for word in _CLUES) or has_reports(source):
        return None
    if log_matches(source, *sglang_batches.MARKS):
        return "sglang"
    has_block = log_matches(source, _SUCCESSFUL) and log_matches(source, _RATE_LINE)
    if has_block or log_matches(source, _TITLE, _THROUGHPUT, _AVERAGE_LATENCY, _TRIAL):
        return "sglang" if log_matches(source, _SGLANG) else "vllm"
    return None


def _find(source: Source) -> list[ToolResult]:
    results = list(map(_result, _launches(source)))
    if log_matches(source, *sglang_batches.MARKS):
        results += sglang_batches.find_batches(source)
    tool = None if source.name else _tool_of(source)
    for result in results:
        result.name = result.name or (None if result.status == "ok" else tool)
    return results


FORMATS = [
    tool_format("vllm-text", lambda source: _tool_of(source) == "vllm", _find, one_model=True),
    tool_format("sglang-text", lambda source: _tool_of(source) == "sglang", _find, one_model=True),
]
