"""Reading Cobertura XML. Totals are counted from the lines, as one file may have several classes."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, iterparse

from holdpace.errors import HoldpaceError
from holdpace.importers.coverage.report import FileCoverage, coverage_run
from holdpace.importers.source import Format, Source
from holdpace.schema import Run
from holdpace.text import one_line

_ROOT = re.compile(r"<coverage\s[^<>]*line-rate")
_CONDITIONS = re.compile(r"\(([0-9]{1,9})/([0-9]{1,9})\)")


def _read(source: Source) -> Iterator[Run]:
    files: dict[str, FileCoverage] = defaultdict(FileCoverage)
    folders: list[str] = []
    open_tags: list[str] = []
    file = None
    try:
        for event, element in iterparse(io.StringIO(source.text.lstrip()), ("start", "end")):
            if event == "start":
                open_tags.append(element.tag)
                source.limits.require("max_nesting", len(open_tags), "the XML", "levels of nesting")
                if element.tag == "class":
                    file = files[element.get("filename", "")]
                continue
            open_tags.pop()
            if element.tag == "source" and element.text:
                folders.append(element.text.strip())
            elif element.tag == "line" and file is not None:
                _add_line(file, element)
            element.clear()
    except ParseError as error:
        raise HoldpaceError(f"not valid XML: {error}") from None
    except DefusedXmlException:
        raise HoldpaceError("the XML declares entities, which no coverage report needs") from None
    yield coverage_run(source, files, folders)


def _add_line(file: FileCoverage, line: Element) -> None:
    try:
        number, hits = int(line.attrib["number"]), float(line.attrib["hits"])
    except (KeyError, ValueError):
        raise HoldpaceError(f"a line needs a number and hits, but has {one_line(str(line.attrib))}") from None
    file.add_line(number, hits > 0)
    if found := _CONDITIONS.search(line.get("condition-coverage", "")):
        file.add_branches(str(number), int(found[1]), int(found[2]))


FORMAT = Format("cobertura", lambda source: bool(_ROOT.search(source.text, 0, 1 << 14)), _read)
