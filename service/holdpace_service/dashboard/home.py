"""The front page, which lists the public projects and those that the browser is signed in to."""

from fastapi import Request, Response

from holdpace_service.auth.cookies import cookie_of
from holdpace_service.auth.sessions import roles_of
from holdpace_service.dashboard.responses import render
from holdpace_service.dashboard.urls import page_router
from holdpace_service.projects.store import list_projects
from holdpace_service.runs.listing import recent_runs
from holdpace_service.web.state import Db

router = page_router("")


@router.get("/")
def home_page(request: Request, database: Db) -> Response:
    with database.reading() as connection:
        roles = roles_of(connection, cookie_of(request))
        listed = [
            (project, roles.get(project.id), next(iter(recent_runs(connection, project, 1)), None))
            for project in list_projects(connection)
            if project.public or project.id in roles
        ]
    return render(request, "home.html", listed=listed)
