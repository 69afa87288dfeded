"""Reaching the project of the `api` fixture through the service's own functions."""

from holdpace.schema import UploadedRun
from holdpace_service.ingest.store import store_runs
from holdpace_service.projects.store import require_project


def sha(number):
    return f"{0xC00000 + number:x}"


def ask(api, function, *arguments, **more):
    """Call a function that takes a connection and a project, in a transaction of its own."""
    with api.database.writing() as connection:
        return function(connection, require_project(connection, "engine"), *arguments, **more)


def store(api, *runs):
    project = ask(api, lambda _, project: project)
    return store_runs(api.database, project, [UploadedRun.model_validate(each) for each in runs])
