"""Small suites of shell commands."""

import json


def shell(name, script="true", more=""):
    return f"[[benchmark]]\nname = '{name}'\ncommand = {json.dumps(['sh', '-c', script])}\n{more}\n"


def suite(*parts):
    """The files of a commit."""
    return {"holdpace.toml": "samples = 1\nseconds = 0.02\n" + "\n".join(parts)}


def printing(name, file="cost"):
    """Its one metric is the number in a file, so no load on the machine can move it."""
    metric = '{"name": "cost", "unit": "s", "better": "lower", "samples": [%s]}'
    run = f'{{"results": [{{"benchmark": "{name}", "metrics": [{metric}]}}]}}'
    return shell(name, f"printf '{run}' $(cat {file})", "from = 'holdpace'")
