"""The wording that tells a line of a log from a row of lined-up text, though both end in a number."""

import re
from collections.abc import Iterable

_LAST_NUMBER = r" [-+]?\d\S*(?: [a-z/%]+)?[ =.]*$"
_WORDINGS = tuple(
    re.compile(each, re.IGNORECASE)
    for each in (
        r"^#",
        r"^\[(?:rank|info|debug|warn)",
        r"\d:\d\d:\d\d",
        rf"[:=]{_LAST_NUMBER}",
        r"^(?-i:INFO|DEBUG|WARN)",
        rf"\b(?:took|takes|is|was|were|exit code|seed|pid|process id|version){_LAST_NUMBER}",
        r"\b(?:finished|completed?|done|ran|compiled|built|loaded|passed)\b.{0,100}"
        rf"(?<= )(?:in|after){_LAST_NUMBER}",
        rf"^(?:total[ _])?(?:total|wall|elapsed|benchmark)[ _](?:time|seconds){_LAST_NUMBER}",
        rf"^(?:geomean|geometric mean|elapsed|(?:geomean|mean|average|overall) speedup){_LAST_NUMBER}",
        rf"^max(?:imum)?(?: abs\w*| rel\w*)? (?:err|error|diff|difference){_LAST_NUMBER}",
        r"^speedup\b",
    )
)


# As in `step: 100 loss 0.4` or `[3/12] memory 41.2`. A row may be named so too.
_DOUBTFUL = re.compile(r"^\w+: \d|^\[ *\d[^\],x]{0,40}\]")


def log_wordings(rows: Iterable[str], *, or_doubtful: bool = False) -> list[re.Pattern[str]]:
    """The patterns of a log's lines, without those that these rows of a table match too."""
    texts = [" ".join(row.split()) for row in rows]
    wordings = (*_WORDINGS, _DOUBTFUL) if or_doubtful else _WORDINGS
    return [each for each in wordings if not any(map(each.search, texts))]
