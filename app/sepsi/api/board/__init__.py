"""The pages that people use: the ward board, a patient, sign-in, reviews and the report."""

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from sepsi.api.board import answers, audit, launch, patient, report, review, sign_in, ward
from sepsi.api.board.page_audit import PageAudit
from sepsi.api.board.usual_risks import UsualRisks
from sepsi.api.parameters import KNOWN_PARAMETERS


def add_board(app: FastAPI) -> None:
    app.state.page_audit = PageAudit()
    app.state.usual_risks = UsualRisks()
    for module in (ward, patient, answers, review, report, audit):
        app.include_router(module.router, dependencies=KNOWN_PARAMETERS)
    for module in (sign_in, launch):  # to which an identity provider adds parameters of its own
        app.include_router(module.router)
    folders = [(__name__, "static"), ("sepsi.reports.programme", "static")]
    app.mount("/static", StaticFiles(packages=list(folders)))
