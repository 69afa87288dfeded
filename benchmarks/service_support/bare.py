"""The least that FastAPI and SQLAlchemy can do with a run: validate it, and commit it as one row."""

import os

from fastapi import FastAPI
from sqlalchemy import Column, Integer, MetaData, Table, Text, create_engine, event, insert

from holdpace.schema import UploadedRun

app = FastAPI()
engine = create_engine(os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:"))
runs = Table("runs", MetaData(), Column("id", Integer, primary_key=True), Column("document", Text))
if engine.dialect.name == "sqlite":
    settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"
    event.listen(engine, "connect", lambda connection, _: connection.executescript(settings))
runs.create(engine)


@app.post("/runs", status_code=201)
def upload(run: UploadedRun) -> dict[str, str]:
    document = run.to_json()
    with engine.begin() as connection:
        connection.execute(insert(runs), {"document": document})
    return {"id": run.id}
