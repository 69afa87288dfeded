"""The run format: a run as senders write it and as it is stored.

A run has a result for each case, a result has metrics, and a metric has samples.
"""

from holdpace.schema.cases import Case, CaseKey, Event, LeftOut, LeftOutFor
from holdpace.schema.fields import (
    BoundedName,
    CommitId,
    Environment,
    Fraction,
    Limit,
    Moment,
    Name,
    ParamValue,
    Strict,
    same_commit,
    subject_of,
)
from holdpace.schema.results import (
    BOTTLENECK,
    COMPLETED,
    DISPATCHES,
    EXIT_STATUS,
    OF_EACH_BENCHMARK,
    PROFILED,
    SCRIPT,
    UNMATCHED_GATE,
    Better,
    Conditions,
    Failure,
    Fingerprint,
    Measurement,
    Metric,
    OutputChange,
    Result,
    Status,
)
from holdpace.schema.rules import Rule
from holdpace.schema.runs import Run, UploadedRun

__all__ = [
    "BOTTLENECK",
    "COMPLETED",
    "DISPATCHES",
    "EXIT_STATUS",
    "OF_EACH_BENCHMARK",
    "PROFILED",
    "SCRIPT",
    "UNMATCHED_GATE",
    "Better",
    "BoundedName",
    "Case",
    "CaseKey",
    "CommitId",
    "Conditions",
    "Environment",
    "Event",
    "Failure",
    "Fingerprint",
    "Fraction",
    "LeftOut",
    "LeftOutFor",
    "Limit",
    "Measurement",
    "Metric",
    "Moment",
    "Name",
    "OutputChange",
    "ParamValue",
    "Result",
    "Rule",
    "Run",
    "Status",
    "Strict",
    "UploadedRun",
    "same_commit",
    "subject_of",
]
