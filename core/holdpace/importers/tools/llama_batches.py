"""Reading llama.cpp's `llama-batched-bench` and `llama-sweep-bench`, as Markdown or JSON Lines."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict

from holdpace.files import naming
from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tables.layouts import Layout
from holdpace.importers.tables.tool_tables import tables_in
from holdpace.importers.tools.documents import Number, number_in, scalars
from holdpace.importers.tools.llama_bench import has_markdown
from holdpace.importers.tools.llama_logs import CardLists, card_environment, failed_launch, fatal_errors
from holdpace.importers.tools.printed import file_name
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format
from holdpace.validation import validate

_TOOL = "llama-batched-bench"
_LAYOUT = Layout(marks=[r"S_PP t/s", "S_TG t/s", "PP", "TG"], columns={})
# The table's headings, and the keys that the JSON has for them.
_KEYS = {
    "pp": "pp",
    "tg": "tg",
    "b": "pl",
    "n_kv": "n_kv",
    "t_pp s": "t_pp",
    "s_pp t/s": "speed_pp",
    "t_tg s": "t_tg",
    "s_tg t/s": "speed_tg",
    "s t/s": "speed",
}
_SETTINGS_LINE = pattern(r"\bn_kv_max = \d")
_NOT_A_NUMBER = re.compile(r'(?<=": )-?(?:nan\(ind\)|nan|inf)(?=[, }])')
_SETTING = re.compile(r"(\w++) = (-?\d++)")
_MODEL = pattern(r"loaded meta data with [^\n]{0,80} tensors from (.{1,500}?) \(version")


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow")

    pp: int
    tg: int
    pl: int | None = None
    n_kv: int = 0
    t_pp: Number | None = None
    t_tg: Number | None = None
    speed_pp: Number
    speed_tg: Number
    speed: Number | None = None


def _json_rows(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each JSON object. `printf` writes a phase without tokens as `nan`, which JSON does not have."""
    if '"speed_pp":' in source.log:
        valid = replace(source, data=_NOT_A_NUMBER.sub("NaN", source.log).encode(errors="replace"))
        for line, document in valid.documents:
            for item in document if isinstance(document, list) else [document]:
                if isinstance(item, dict) and "speed_pp" in item:
                    yield line, item


def _table_rows(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row of the tables, with the settings that were printed above it."""
    lines = source.log.split("\n")
    below = 0
    for table in tables_in(source, _LAYOUT):
        header = table.header_number or 1
        printed = next(filter(_SETTINGS_LINE.search, reversed(lines[below:header])), "")
        below = header
        for row in table.rows:
            text = lines[row.number - 1].strip()
            if text.startswith("|") and not text.endswith("|"):
                raise LogLine(row.number, text).error("the row is cut off")
            cells = zip(map(str.lower, table.headings), row.cells, strict=True)
            fields = {_KEYS[heading]: cell for heading, cell in cells if heading in _KEYS}
            yield row.number, dict(_SETTING.findall(printed)) | fields
        # A line with too few cells is no row of the table.
        if table.rows and table.rows[-1].number + 1 == len(lines) and lines[-1].lstrip().startswith("|"):
            raise LogLine(len(lines), lines[-1]).error("the row is cut off")


def _result(row: _Row) -> ToolResult:
    """A row's result. Both phases are gated, unless one has no tokens."""
    values = []
    if row.tg:
        values += [MetricValue("tg_rate", row.speed_tg, "tokens/s", "higher", gated=True)]
        values += [MetricValue("tg_time", row.t_tg, "s")]
    if row.pp:
        values += [MetricValue("pp_rate", row.speed_pp, "tokens/s", "higher", gated=True)]
        values += [MetricValue("pp_time", row.t_pp, "s")]
    values.append(MetricValue("rate", row.speed, "tokens/s", "higher"))
    # A sweep's N_KV is the depth. With batches it follows from the rest, in a way that builds differ in.
    sizes = {"pp": row.pp, "tg": row.tg} | ({"n_kv": row.n_kv} if row.pl is None else {"batch": row.pl})
    settings = {
        key: value
        for key, value in scalars(row.model_extra).items()
        if re.match(r"(?:n_(?!kv_max)|is_|flash_attn)", key) and number_in(value)
    }
    return ToolResult(None, settings | sizes, values)


def _recognise(source: Source) -> bool:
    if "_pp" not in source.log.lower() or not _has_results(source):
        return False
    if is_beside_llama_bench := has_markdown(source):
        warn(f"left out the batched or sweep bench beside llama-bench's table; read it with --from {_TOOL}")
    return not is_beside_llama_bench


def _has_results(source: Source) -> bool:
    return any(_json_rows(source)) or any(True for _ in tables_in(source, _LAYOUT))


def _find(source: Source) -> Iterator[ToolResult]:
    cards, has_died = CardLists(source.lines), bool(fatal_errors(source.lines))
    models = [(line.number, found[1]) for line in source.lines if (found := _MODEL.search(line.text))]
    rows = [*_json_rows(source), *_table_rows(source)]
    for line_number, fields in rows:
        with naming(f"line {line_number}"):
            result = _result(validate(_Row, fields))
        if at := bisect_right(models, line_number, key=lambda model: model[0]):
            result.name = file_name(models[at - 1][1]).removesuffix(".gguf")
        result.environment = card_environment(cards.before(line_number), {})
        yield result
    if has_died or (not rows and _has_results(source)):
        failure = failed_launch(_TOOL, source.lines)
        failure.name = None if source.name else failure.name
        yield failure


FORMAT = tool_format(_TOOL, _recognise, _find, one_model=True)
