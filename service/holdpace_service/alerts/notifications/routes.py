"""The API of notification channels."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path

from holdpace.api.alerts import Channels, NewChannel
from holdpace.errors import HoldpaceError
from holdpace_service.alerts.notifications import channels
from holdpace_service.alerts.notifications.delivery import send_test
from holdpace_service.auth.access import Administrable
from holdpace_service.web.bodies import JsonBody
from holdpace_service.web.problems import Problem
from holdpace_service.web.state import Configured, Db

router = APIRouter()
_Name = Annotated[str, Path(pattern=channels.CHANNEL_NAME)]


@router.get("/channels")
def list_channels(access: Administrable, database: Db) -> Channels:
    """List the channels that notifications go to. A webhook shows only its host."""
    with database.reading() as connection:
        return Channels(channels=channels.list_channels(connection, access))


@router.put("/channels/{name}")
def set_channel(
    access: Administrable,
    name: _Name,
    new: Annotated[NewChannel, Depends(JsonBody(NewChannel))],
    database: Db,
) -> Channels:
    """Add a channel, or change its address. It is notified of the alerts that are found from now on."""
    with database.writing() as connection:
        channels.set_channel(connection, access, name, new)
    return list_channels(access, database)


@router.delete("/channels/{name}")
def remove_channel(access: Administrable, name: _Name, database: Db) -> Channels:
    """Remove a channel, with its unsent notifications."""
    with database.writing() as connection:
        channels.remove_channel(connection, access, name)
    return list_channels(access, database)


@router.post(
    "/channels/{name}/test", responses={424: {"model": Problem, "description": "The channel failed."}}
)
def send_test_notification(
    access: Administrable, name: _Name, database: Db, settings: Configured
) -> Channels:
    """Send a test message to a channel at once."""
    try:
        send_test(database, access, name, settings.public_url)
    except HoldpaceError as error:
        raise HTTPException(424, str(error)) from None
    return list_channels(access, database)
