"""The baseline for polling: a FastAPI route that runs `SELECT 1`, on the same server and driver."""

import os

from fastapi import FastAPI
from psycopg_pool import ConnectionPool

app = FastAPI()
pool = ConnectionPool(
    os.environ["DATABASE_URL"], kwargs={"autocommit": True}, max_size=10, open=True
)


@app.get("/")
def one() -> dict[str, int]:
    with pool.connection() as connection:
        return {"one": connection.execute("SELECT 1").fetchone()[0]}
