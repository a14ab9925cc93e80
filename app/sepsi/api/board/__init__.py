"""The pages that people use: the ward board, a patient, sign-in and the review queue."""

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from sepsi.api.board import patient, review, sign_in, ward
from sepsi.api.board.page_audit import PageAudit


def add_board(app: FastAPI) -> None:
    app.state.page_audit = PageAudit()
    for module in (ward, patient, sign_in, review):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[(__name__, "static")]))
