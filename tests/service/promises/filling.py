"""A small project with a row in every table. Its numbers are made up."""

from tests.support.bot import Bot
from tests.support.browser import Visitor
from tests.support.forges import github_double
from tests.support.forges.serving import Reply, serving
from tests.support.history import sha
from tests.support.runs import metric, result, run


def fill(api):
    with github_double() as stage, serving(lambda request: Reply(200, [])) as chat:
        bot = Bot(api, stage)
        bot.call(
            "PUT",
            "testbeds",
            {"testbeds": [{"name": "gpu"}, {"name": "coverage", "required": False, "uploaded": True}]},
        )
        bot.open()
        bot.agent.claim()
        bot.agent.beat(progress="pair 1", log="built")
        bot.agent.finish({"resnet": 0.8, "bert": "crash"})
        bot.say("/holdpace accept exact rounding")
        stage.merge(bot.number)
        bot.settle()
        bot.call("PUT", "channels/team", {"webhook": f"{chat}/hook"})
        Visitor(api.app).sign_in(api.headers)
        _history(api)
        _housekeeping(bot)
        api.work()
        while bot.agent.claim():
            bot.agent.report("failed", error="no such commit")
        api.work()
        bot.call("PUT", "alerts/1/state", {"state": "accepted", "reason": "a safer kernel"})


def _history(api):
    for number in range(16):
        rate = (1000 if number < 10 else 800) + number % 3 / 7
        rates = metric(rate, rate + 0.1, iterations=[[rate - 1, rate + 1], [rate + 0.1]])
        results = [
            result(
                "resnet",
                [rates, metric(1.5, name="latency", unit="ms", better="lower", gated=False)],
                {"batch": 64},
            ),
            result("bert", 50.25, {"dtype": "fp16"}, conditions=[{"clock_mhz": 1980.0}]),
            result("naïve <net>", "out_of_memory", message="asked for 768 MiB", log="one\ntwo"),
        ]
        where = {"parents": [sha(number - 1)] if number else [], "tags": ["v1"] * (number == 3)}
        api.post(run(sha(number), results, id=f"ci-{number}", environment={"driver": "6.4.3"}, **where))


def _housekeeping(bot):
    bot.call("PUT", "trace?run=ci-0", [{"name": "kernel", "ph": "X", "ts": 0, "dur": 5}], 201)
    bot.call("PUT", "rules", {"rules": [{"match": "bert*", "min_effect": 0.02}]})
    for edit in (
        {"action": "mute", "match": "bert", "until": "2999-01-01", "reason": "flaky"},
        {"action": "exclude", "run": "ci-5", "reason": "the fan had failed"},
        {"action": "rename", "benchmark": "bert", "to": "bert-base"},
        {"action": "archive", "benchmark": "naïve <net>", "reason": "not shipped"},
    ):
        bot.call("POST", "housekeeping", edit)
