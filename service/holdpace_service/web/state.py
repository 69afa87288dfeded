"""The application's state, as dependencies of routes."""

from typing import Annotated

from fastapi import Depends, Request

from holdpace.limits import Limits
from holdpace_service.settings import ServiceSettings
from holdpace_service.storage.database import Database


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _limits(request: Request) -> Limits:
    limits: Limits = request.app.state.limits
    return limits


async def _settings(request: Request) -> ServiceSettings:
    settings: ServiceSettings = request.app.state.settings
    return settings


Configured = Annotated[ServiceSettings, Depends(_settings)]
Db = Annotated[Database, Depends(_database)]
InputLimits = Annotated[Limits, Depends(_limits)]
