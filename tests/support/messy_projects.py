"""Whole project histories made of everyday mess, each with a pull request whose guilt is known.

Only what some upload shows is held against the verdict. So a commit that slows or breaks a case is measured,
or the next one is; a case flakes in the head only once it has done so twice before, and not in every look;
and noise stays under the project's `min_effect`.
"""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

CASES = ["attention", "conv", "gemm", "norm", "softmax"]
FAULTS = ["slower", "all slower", "crash", "wrong_output", "dropped", "redefined"]
RULES = [{"min_effect": 0.05}]
_START = datetime(2026, 1, 5, tzinfo=UTC)


@dataclass(frozen=True)
class Commit:
    number: int
    parent: "Commit | None"
    branch: str
    seconds: dict
    broken: dict = field(default_factory=dict)

    @property
    def id(self):
        return f"{self.number:06x}" * 2

    @property
    def ancestors(self):
        return [self.parent, *self.parent.ancestors] if self.parent else []

    def changes(self, case):
        before = self.parent
        return not before or (before.seconds[case], before.broken.get(case)) != (
            self.seconds[case],
            self.broken.get(case),
        )


class MessyProject:
    """`history` holds the runs before the pull request, `late` those that arrive after its first looks."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.mess, self._numbers, self._ids = [], iter(range(1, 1000)), iter(range(10_000))
        self._shards = rng.choice([1, 1, 2, 3])
        self._declares, self._names_ancestors = rng.random() < 0.5, rng.random() < 0.5
        self._max_looks = rng.choice([1, 3])
        self._card_key = rng.choice(["device", "gpu", "accelerator_name"])
        self._flaky = rng.choice(CASES) if self._has("flaky case", 0.35) else None
        self._flake_rate, self._flakes = rng.uniform(0.1, 0.35), set()
        self._has_gaps, self._spikes = self._has("gaps", 0.4), self._has("spikes", 0.3)
        self._platform, self._speed, self._broken_by_platform = (
            {self._card_key: "H100", "driver": "1.0"},
            1,
            None,
        )
        self.history, self.late, self._target = [], [], {}

        main = self._default_branch()
        self.base = self._choose_base(main)
        faults = ["gain undone"] if self._target else FAULTS
        self.fault = rng.choice(faults) if rng.random() < 0.55 else None
        self._head = self._plant(self._child(self.base, "feature"))
        self._head_flakes = (
            self._flaky and len(self._flakes & {each.number for each in self.base.ancestors}) > 2
        )
        self._head_looks, self._machine = 0, 1
        self._in_pairs = self._has("pairs", 0.15)
        if self._is_whole(self.base) and self._has("machine moved", 0.25):
            self._move_machine()
        if self._has("uploads out of order", 0.4):
            self._reorder()

    @property
    def head(self):
        return self._head.id

    def look(self, cases=CASES):
        """The runs of the head's next look at these cases, one for each shard."""
        self._head_looks += 1
        results = {case: self._result(self._head, case, self._machine) for case in cases}
        first = self._head_looks == 1
        if self._head_flakes and self._flaky in results and self._head_looks < 3 and self.rng.random() < 0.5:
            results[self._flaky] = {"benchmark": self._flaky, "status": "crash"}
        elif first and self._spikes and self._max_looks == 3 and not self._in_pairs:
            case = self.rng.choice(cases)
            results[case] = self._result(self._head, case, 1.5 * self._machine)
        if self.fault == "dropped":
            results.pop(self._victim, None)
        if self.fault == "redefined" and self._victim in results:
            results[self._victim]["definition"] = "fewer iterations"
        if self._in_pairs:
            results = {case: self._pair(result) for case, result in results.items()}
        return self._runs(self._head, results, **self._as_pull_request(self._head), **self._target)

    def _has(self, mess, chance):
        happens = self.rng.random() < chance
        self.mess += [mess] * happens
        return happens

    def _child(self, parent, branch):
        return Commit(next(self._numbers), parent, branch, dict(parent.seconds), dict(parent.broken))

    def _edit(self, commit, chance):
        """Perhaps change a case's speed, break it, fix it, or revert an earlier change."""
        rng, case = self.rng, self.rng.choice(CASES)
        if commit.broken and rng.random() < 0.3:
            commit.broken.clear()
        elif rng.random() < chance and case not in commit.broken:
            kind = rng.choice(["step", "step", "revert", "break"])
            if kind == "step":
                commit.seconds[case] *= rng.choice([0.6, 0.8, 0.9, 1.12, 1.25, 2])
            elif kind == "revert":
                old = rng.choice(commit.ancestors[:6]).seconds
                commit.seconds.update({name: old[name] for name in CASES if name not in commit.broken})
            elif case != self._flaky:
                commit.broken[case] = rng.choice(["crash", "wrong_output", "out_of_memory"])
        return commit

    def _grow(self, tip, branch, length, chance=0.15):
        line = []
        for _ in range(length):
            tip = self._edit(self._child(tip, branch), chance)
            self.history += self._measure(tip)
            line.append(tip)
        return line

    def _default_branch(self):
        rng = self.rng
        main = [Commit(next(self._numbers), None, "main", {case: rng.uniform(0.1, 10) for case in CASES})]
        self.history += self._measure(main[0])
        main += self._grow(main[-1], "main", rng.randint(3, 20))
        if self._has("force-push", 0.25):
            dropped = self._child(main[-1], "main")
            dropped.seconds.update({case: dropped.seconds[case] * rng.choice([0.7, 1.4]) for case in CASES})
            self.history += self._measure(dropped)
            self._grow(dropped, "main", rng.randint(1, 12))
            main.append(self._child(main[-1], "main"))
            self.history += self._measure(main[-1], whole=True)
        main += self._grow(main[-1], "main", rng.randint(0, 8))
        if self._has("upgrade", 0.25):
            self._platform = self._platform | rng.choice([{"driver": "2.0"}, {self._card_key: "H200"}])
            self._speed = rng.choice([0.6, 1, 1.4])
            if self._has("upgrade breaks a case", 0.4):
                self._broken_by_platform = rng.choice([case for case in CASES if case != self._flaky])
            main += self._grow(main[-1], "main", rng.randint(0, 5))
            if self._has("measured again after the upgrade", 0.4):
                self.history += self._measure(rng.choice(main[-4:]), whole=True)
        return main

    def _choose_base(self, main):
        rng = self.rng
        base = rng.choice([main[-1], rng.choice(main[-5:])])
        if self._has("release branch", 0.2):
            return self._grow(base, "release", rng.randint(1, 14), chance=0.3)[-1]
        if self._has("stacked", 0.2):
            parent = self._edit(self._child(base, "parent"), chance=0.9)
            merged = {"merge_commit": "f" * 12} if self._has("parent measured as a test merge", 0.5) else {}
            results = {case: self._result(parent, case) for case in CASES}
            if merged or not self._has("parent never measured", 0.4):
                self.history += self._runs(parent, results, **self._as_pull_request(parent), **merged)
            return parent
        if self._has("a faster base arrives late", 0.15):
            return self._late_gain(main[-1])
        following = next((each for each in main if each.parent is base), None)
        is_shown = following and not any(map(following.changes, CASES)) and self._is_whole(following)
        is_shown = is_shown or following is None
        if (is_shown or not any(map(base.changes, CASES))) and self._has("base arrives late", 0.25):
            own = [run for run in self.history if run["commit"] == base.id]
            self.late = own if is_shown or rng.random() < 0.5 else own[-1:]
            self.history = [run for run in self.history if run not in self.late]
        return base

    def _late_gain(self, tip):
        """A base whose gain the head may undo, and of which all shards or the last are still running."""
        base = self._child(tip, "main")
        base.seconds.update({case: base.seconds[case] * 0.7 for case in CASES})
        runs = self._measure(base, whole=True)
        self.late = self.rng.choice([runs, runs, runs[-1:]])
        self.history += [run for run in runs if run not in self.late]
        self.late *= not self._has("and is cancelled", 0.3)
        self._target = {"base_branch": "main"}
        return base

    def _is_whole(self, commit):
        runs = [run for run in self.history if run["commit"] == commit.id]
        results = [result for run in runs for result in run["results"]]
        is_here = all(self._platform.items() <= run["environment"].items() for run in runs)
        return (
            is_here
            and len(results) == len(CASES)
            and not any("status" in each or each.get("log") for each in results)
        )

    def _plant(self, head):
        working = [case for case in CASES if case not in head.broken and case != self._broken_by_platform]
        self._victim = victim = self.rng.choice(working or CASES)
        if not working or (self.fault == "redefined" and not self._has_definition(victim)):
            self.fault = None
        if self.fault == "slower":
            head.seconds[victim] *= self.rng.choice([1.4, 1.7, 3, 10])
        elif self.fault == "all slower":
            head.seconds.update({case: head.seconds[case] * 1.15 for case in CASES})
        elif self.fault == "gain undone":
            head.seconds.update(self.base.parent.seconds)
        elif self.fault in ("crash", "wrong_output"):
            head.broken[victim] = self.fault
        return head

    def _has_definition(self, case):
        of_base = (run for run in self.history if run["commit"] == self.base.id)
        return any(result["benchmark"] == case for run in of_base for result in run["results"])

    def _move_machine(self):
        """Make it slower, or faster by just enough to hide a slowdown, and measure the base again."""
        self._machine = self.rng.choice([1.3, 1 / 1.15, 1 / 1.4])
        results = {case: self._result(self.base, case, self._machine) for case in CASES}
        self.history += self._runs(self.base, results)

    def _pair(self, result):
        """The result with three samples, and beside it the base's, whose launch may have failed."""
        case = result["benchmark"]
        sides = [result, self._result(self.base, case, self._machine)]
        for metric in (metric for side in sides for metric in side.get("metrics", ())):
            metric["samples"] = [metric["samples"][0] * self.rng.uniform(0.995, 1.005) for _ in range(3)]
        if case == self._flaky and self.rng.random() < 0.5:
            sides[1]["failed_launches"] = 1
        elif "status" in sides[1]:
            sides[1]["failed_launches"] = 3
        return result | {"base": {name: value for name, value in sides[1].items() if name != "benchmark"}}

    def _reorder(self):
        """Shuffle the commits. Each one's own runs stay in order, as a re-run comes after its run."""
        rank = {run["commit"]: self.rng.random() for run in self.history}
        self.history.sort(key=lambda run: rank[run["commit"]])

    def _measure(self, commit, whole=False):
        rng, results, again = self.rng, {}, {}
        is_quiet = not whole and not any(map(commit.changes, CASES))
        if is_quiet and self._has_gaps and rng.random() < 0.1:
            return []
        for case in CASES:
            results[case] = self._result(commit, case)
            if whole or commit.changes(case) or "status" in results[case]:
                continue
            if case == self._flaky and self._may_flake(commit) and rng.random() < self._flake_rate:
                results[case] = {"benchmark": case, "status": "crash"}
                self._flakes.add(commit.number)
            elif self._has_gaps and rng.random() < 0.03:
                again[case] = results[case]
                results[case] = {"benchmark": case, "status": "timeout"}
            elif self._spikes and rng.random() < 0.04:
                again[case] = results[case]
                results[case] = self._result(commit, case, 2.3) | {"log": "spike"}
        runs = self._runs(commit, results)
        if is_quiet and self._has_gaps and runs[1:] and rng.random() < 0.1:
            runs.pop()
        return runs + (self._runs(commit, again) if rng.random() < 0.5 else [])

    def _may_flake(self, commit):
        """Until a case has shown itself flaky, two failures in a row look just like a broken commit."""
        shown = self._flakes & {each.number for each in commit.ancestors}
        return len(shown) > 1 or not shown & {each.number for each in commit.ancestors[:3]}

    def _result(self, commit, case, slowness=1):
        status = commit.broken.get(case) or ("kernel_error" if case == self._broken_by_platform else None)
        if status:
            return {"benchmark": case, "status": status, "definition": "usual"}
        seconds = commit.seconds[case] * self._speed * slowness * self.rng.uniform(0.99, 1.01)
        metric = {"name": "time", "unit": "s", "better": "lower", "samples": [seconds]}
        return {"benchmark": case, "metrics": [metric], "definition": "usual"}

    def _as_pull_request(self, commit):
        ancestors = [each.id for each in commit.parent.ancestors[:20]]
        return {"pull_request": commit.number, "base_commit": commit.parent.id, "base_ancestors": ancestors}

    def _runs(self, commit, results, **more):
        shards = [CASES[at :: self._shards] for at in range(self._shards)]
        shared = {
            "commit": commit.id,
            "parents": [each.id for each in commit.ancestors[:1]],
            "ancestors": [each.id for each in commit.ancestors[:20]] if self._names_ancestors else [],
            "branch": commit.branch,
            "testbed": "gpu",
            "committed_at": (_START + timedelta(hours=commit.number)).isoformat(),
            "max_looks": self._max_looks,
            "rules": RULES,
            "cases": [{"benchmark": case} for case in CASES] if self._declares else None,
        }
        return [
            {
                "id": f"run-{next(self._ids)}",
                "environment": self._platform | {"host": f"ci-{self.rng.randrange(4)}"},
                "results": own,
                **shared,
                **more,
            }
            for shard in shards
            if (own := [results[case] for case in shard if case in results])
        ]
