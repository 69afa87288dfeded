"""`holdpace project`: creating and listing projects."""

from typing import Annotated

import typer

from holdpace.errors import needs_extra

app = typer.Typer(name="project", help="Create and list projects.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The name in the project's addresses.")],
    default_branch: Annotated[str, typer.Option(help="The branch whose runs make the history.")] = "main",
    repository: Annotated[str | None, typer.Option(help="Any git URL.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone read it without a token.")] = False,
) -> None:
    """Create a project."""
    with needs_extra("server"):
        from holdpace.validation import validate
        from holdpace_service.projects.store import NewProject, create_project
        from holdpace_service.storage.migrate import open_database

    fields = {"name": name, "default_branch": default_branch, "repository": repository, "public": public}
    new = validate(NewProject, fields)
    with open_database() as database, database.writing() as connection:
        create_project(connection, new)
    print(f"created project {name}")


@app.command("list")
def list_all() -> None:
    """List the projects: name, visibility and default branch."""
    with needs_extra("server"):
        from holdpace_service.projects.store import list_projects
        from holdpace_service.storage.migrate import open_database

    with open_database() as database, database.reading() as connection:
        for project in list_projects(connection):
            print(project.name, "public" if project.public else "private", project.default_branch, sep="\t")
