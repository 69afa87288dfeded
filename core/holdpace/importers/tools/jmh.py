"""Reading JMH's `-rf json`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from holdpace.importers.source import Source
from holdpace.importers.tools.documents import JsonObjects, Number, Repetitions, has_mean, scalars
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format
from holdpace.params import Params
from holdpace.text import one_line


class _Score(BaseModel):
    score: Number
    unit: str = Field(alias="scoreUnit")
    forks: list[Repetitions] = Field([], alias="rawData")


class _Benchmark(BaseModel):
    benchmark: str
    mode: Annotated[Literal["thrpt", "avgt", "sample", "ss"], BeforeValidator(lambda mode: str(mode).lower())]
    threads: int = 1
    params: dict[str, Any] | None = None
    jdk: str | None = Field(None, alias="jdkVersion")
    options: list[str] = Field([], alias="jvmArgs")
    primary: _Score = Field(alias="primaryMetric")


_BENCHMARKS = JsonObjects(_Benchmark, lambda item: "primaryMetric" in item or "jmhVersion" in item)


def _find(source: Source) -> Iterator[ToolResult]:
    """A result for each fork: each is a process, and so a sample."""
    for index, each in enumerate(_BENCHMARKS.read(source)):
        params: Params = scalars(each.params)
        for key, setting in (("mode", each.mode), ("threads", each.threads)):
            params[f"jmh.{key}" if key in params else key] = setting
        context: Params = {"jdk": each.jdk, "jvm_args": one_line(" ".join(each.options), 500)}
        score = each.primary
        is_whole = has_mean([number for fork in score.forks for number in fork], score.score)
        for fork, iterations in enumerate(filter(None, score.forks) if is_whole else [[score.score]]):
            mean = sum(iterations) / len(iterations)
            value = MetricValue("time", mean, score.unit, "lower", iterations)
            if each.mode == "thrpt":
                value = value._replace(name="rate", better="higher")
            yield ToolResult(each.benchmark, params, [value], (index, fork), context)


FORMAT = tool_format("jmh-json", _BENCHMARKS.are_in, _find)
