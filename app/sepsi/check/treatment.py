"""Which of the types that tell of treatment the server offers. No score needs them."""

from collections.abc import Iterator

from sepsi.check.findings import Finding
from sepsi.check.searches import WINDOW
from sepsi.site import Site
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.treatment import TREATMENT, is_offered

_WITHOUT = {
    "ServiceRequest": "Comfort-care orders are missed, and cultures may show as unknown.",
    "MedicationRequest": "An antibiotic is seen only once it is given.",
    "DiagnosticReport": "Cultures may show as unknown.",
    "Specimen": "Cultures may show as unknown.",
    "Procedure": "Ventilation is known only from charted settings.",
}


def offered_treatment(
    client: FhirClient, site: Site, patients: list[str], now: float
) -> Iterator[Finding]:
    since = dict.fromkeys(patients, int(now - WINDOW))
    for kind in TREATMENT:
        if is_offered(Fetcher(client, site), kind, since, set()):
            yield Finding("ok", f"treatment: {kind}", "Offered.")
        else:
            advice = f"{_WITHOUT[kind]} Grant the client a search of this type by patient."
            yield Finding("warning", f"treatment: {kind}", f"Not offered. {advice}")
