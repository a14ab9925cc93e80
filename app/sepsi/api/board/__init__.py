"""The pages that people use: the ward board, a patient, sign-in and the review queue."""

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from sepsi.api.board import patient, review, sign_in, ward
from sepsi.api.board.page_audit import PageAudit
from sepsi.api.parameters import KNOWN_PARAMETERS


def add_board(app: FastAPI) -> None:
    app.state.page_audit = PageAudit()
    for module in (ward, patient, review):
        app.include_router(module.router, dependencies=KNOWN_PARAMETERS)
    app.include_router(sign_in.router)  # to which an identity provider adds parameters of its own
    app.mount("/static", StaticFiles(packages=[(__name__, "static")]))
