"""The ways in which a comparison can fall short of a pass, each with its reason and the next step."""

from enum import Enum


class Gap(Enum):
    """Something that a pass would claim and that is not established. The most basic comes first."""

    NOTHING_MEASURED = (
        "the head has no measurement that counts towards the verdict",
        "measure a gated case that works",
    )
    UNMATCHED_GATE = "a benchmark's gate matches none of its metrics", "correct the gate in the suite"
    LIMIT_UNIT = (
        "a gating rule's limit is in a unit that does not fit its metric",
        "correct the rule's unit, or name its metric",
    )
    OMITTED_METRIC = (
        "a gating rule guards a metric that is kept only if the suite names it",
        "add a [[rule]] with that metric to the suite",
    )
    UNMEASURED_TIME = (
        "a gating rule guards a time that the load on a server did not give",
        "send 10 requests for a p90 and 100 for a p99, and for tpot stream the answers in pieces",
    )
    NO_BASE = "no base to compare with", "measure the base on this testbed"
    OWN_BASE = "the head is its own base", "give the commit that the change starts from as base_commit"
    STACKED_BASE = (
        "the base is off the default branch and was not measured by itself",
        "measure it, or measure both commits with holdpace ab",
    )
    UNPLACED_BASE = (
        "the base was not measured, and nothing shows that it is on the default branch",
        "measure it, or give its branch as base_branch",
    )
    BASE_SUITE_UNREAD = (
        "an agent of release 0.1.0 could not read the base's suite",
        "upgrade the agent and measure again, or accept this commit",
    )
    BASE_DID_NOT_BUILD = (
        "the base did not build, so no speed was compared",
        "compare with a commit that builds, or accept this one",
    )
    BROKEN_ON_DEFAULT_BRANCH = (
        "a case fails on the default branch too, on this platform",
        "fix it there and rebase, or mute it",
    )
    LATE_PLATFORM = (
        "the base has no result on one of the platforms that its branch is measured on",
        "wait for it, or measure the base there",
    )
    OTHER_PLATFORM = (
        "base and head were measured on different platforms",
        "measure the base again on the head's, or rebase",
    )
    OTHER_CLOCK = (
        "an operator could be captured as a graph on only one side",
        "measure base and head in pairs, which gives both the same clock",
    )
    OTHER_SAMPLING = (
        "one side was sampled in shared processes and the other in isolated ones",
        "measure the base again with the head's holdpace and `isolate`, or measure both in pairs",
    )
    OTHER_DEFINITION = (
        "the change edits the definition of a case",
        "measure both commits by one definition, or make that edit in a change of its own",
    )
    OTHER_DISPATCHES = (
        "a kernel has another number of dispatches than on the base, so a list may be cut short",
        "profile both again, or compare the profiler's statistics",
    )
    OTHER_LOAD = (
        "base and head completed different numbers of requests",
        "measure both with the same load, and see that the base loses none",
    )
    OTHER_UNIT = "a metric changed its unit or direction", "make that edit in a change of its own"
    ZERO_TIME = "a time fell to 0, so the work may not have run", "check the benchmark and its timer"
    GROWN_ERROR = (
        "a numerical error grew more than tenfold, is missing, or is no longer a number",
        "check the output, and if it is right, accept this commit",
    )
    OLD_SAMPLES = (
        "the head's first samples are the base's, so its file was appended to",
        "remove the file before each run, and measure again",
    )
    CUT_NUMBER = (
        "a file ends in a number that may have lost digits",
        "end the base's and the head's with a newline, and measure again",
    )
    CUT_BASE = (
        "the base's file seems to be cut short, so it may have lost what looks new",
        "measure the base again, and keep its output to the end of the last line",
    )
    CUT_SIDES = (
        "the base's and the head's files both lack their end, so cases may be lost from both",
        "measure both again, and keep each tool's output to its last line",
    )
    UNREAD_NUMBER = (
        "a number changed in a line or table that was left out, and may be a result",
        "make it a result or rule it out, as the note says, or accept this commit",
    )
    ROUNDED = (
        "most values have one digit, which hides a large slowdown",
        "print more digits, or use a smaller unit",
    )
    BOTTLENECK = (
        "the load generator was the bottleneck, so a server has no figure",
        "lower the load, or leave the generator a core of its own, and measure again",
    )
    UNMEASURED = (
        "a case could not be measured on either side, and may not be broken",
        "read its message, and correct its benchmark, its timeout or the machine, or ungate it",
    )
    SKIPPED_IN_PAIRS = "a case could not be compared in pairs", "read its message"
    UNCHECKABLE_OUTPUT = (
        "an output that must be the base's could not be compared with it",
        "read its message, and make the output repeat, or set same_output = false",
    )
    UNPAIRED_OUTPUT = (
        "an output must be the base's, and without pairs that shows only if every bit is the same",
        "measure both commits with holdpace ab, or accept this one",
    )
    MISSING = (
        "the head lacks a result",
        "upload it, or if the case is gone, archive it or list the remaining ones in the run's cases",
    )
    BASE_MISSING = "the base lacks a result", "upload it"
    BASE_FAILED = (
        "the base failed a case, and may not really be broken",
        "measure the base again",
    )
    FAILS_DIFFERENTLY = "a case fails in another way than on the base", "fix it, or mute it"
    FLAKY = "a case failed that is flaky on the default branch", "measure it again"
    TOO_FLAKY = (
        "a case kept failing that is too flaky on the default branch to blame this change",
        "fix it there, or mute it",
    )
    FLAKY_HEAD = "a case failed in some launches of the head", "find the cause, or mute it"
    DISTURBED = "the device was disturbed", "measure again when it is quiet"
    MACHINE_MOVED = (
        "the machine moved, as the base shows when it is measured again",
        "measure both commits with holdpace ab",
    )
    SKIPPED_COMMITS = (
        "the base was not measured, and a case changed on the default branch around it",
        "measure the base",
    )
    SLOW_BASE = (
        "the head is much worse than the commits before the base, whose one slow value may be a spike",
        "measure the base again",
    )
    ANOTHER_LOOK = "a change is not confirmed yet", "measure again"
    UNCONFIRMED = (
        "a large slowdown is neither confirmed nor ruled out",
        "measure both commits with holdpace ab, or with more pairs",
    )
    UNSURE = (
        "a gating rule (block_unsure) does not let unsure rows pass",
        "measure both commits with holdpace ab, or with more pairs",
    )
    INSENSITIVE = (
        "a row is too noisy for its gating rule's sensitivity",
        "allow more looks or pairs, or make the case quieter",
    )
    LATE_BASE = (
        "the base's result has not arrived, and the head may undo a gain that it has",
        "wait for it, measure the base, or set require_base = false in a gating rule",
    )
    STAND_IN = (
        "the base was not measured, and a gating rule's sensitivity lets no ancestor stand in for it",
        "measure the base",
    )
    NOTHING_COMPARED = (
        "no case was measured on both the base and the head",
        "keep a case that the base has, or accept this commit",
    )
    UNEXPLAINED = "a row was not compared with its base", "read its message, and measure both commits again"

    def __init__(self, reason: str, next_step: str) -> None:
        self.reason, self.next_step = reason, next_step

    def sentence(self, names: str = "") -> str:
        """The reason and the next step, with the names of the benchmarks in question if they are given."""
        return f"{self.reason}{f' ({names})' if names else ''}: {self.next_step}"
