from fastapi import APIRouter
from pydantic import BaseModel

from holdpace.schema import Name
from holdpace_service.auth.access import Readable
from holdpace_service.history.reading import Series, read_history
from holdpace_service.web.state import Db

router = APIRouter(tags=["history"])


class History(BaseModel):
    series: list[Series]


@router.get("/history")
def get_history(access: Readable, database: Db, benchmark: Name, testbed: Name | None = None) -> History:
    """A benchmark's series on the default branch, oldest commit first."""
    with database.reading() as connection:
        return History(series=read_history(connection, access, benchmark, testbed))
