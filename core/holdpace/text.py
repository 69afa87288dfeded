"""Users' text: decoding it, bounding it and making it safe to show on one line."""

import codecs
import re

from holdpace.errors import HoldpaceError

CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# These would reverse the text that stands beside a name.
_DIRECTION_MARK = re.compile("[\u202a-\u202e\u2066-\u2069]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with any line ending, to text with `\\n` endings."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise HoldpaceError(f"line {line}: not valid {encoding.upper()} text; save it as UTF-8") from error
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) >= 2 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"


def cut_middle(text: str, max_bytes: int) -> str:
    """Keep the start and the end, which is where a log says what ran and what went wrong."""
    data = text.encode(errors="replace")
    if len(data) <= max_bytes:
        return data.decode()
    marker = "\n[... cut ...]\n"[:max_bytes]
    kept = (max_bytes - len(marker)) // 2
    return data[:kept].decode(errors="ignore") + marker + data[len(data) - kept :].decode(errors="ignore")


def strip_colours(text: str) -> str:
    return _COLOUR_CODE.sub("", text)


def one_line(text: str, max_length: int = 200) -> str:
    """Text that cannot move a cursor or break a table, shortened in the middle."""
    line = _DIRECTION_MARK.sub("\ufffd", CONTROL_CHARACTER.sub(" ", strip_colours(text)))
    if len(line) <= max_length:
        return line
    tail = max_length // 3
    return f"{line[: max_length - tail - 1]}…{line[-tail:]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
