"""Every error that Sepsi raises on purpose. No message holds patient data."""


class SepsiError(Exception):
    """A problem that the user can act on; the command line prints it without a traceback."""


class ConfigurationError(SepsiError):
    """A setting or the site file is wrong."""


class InputError(SepsiError):
    """A file or request body cannot be read."""


class ModelError(SepsiError):
    """A model folder is missing, damaged or does not fit this release."""


class NotFoundError(SepsiError):
    """The thing asked for does not exist."""


class ConflictError(SepsiError):
    """The action does not apply to the thing's present state."""


class OutdatedError(ConflictError):
    """The thing has changed since the version that the caller saw."""


class FhirError(SepsiError):
    """A request to the FHIR server failed, so the pull is incomplete."""

    def __init__(self, message: str, *, kind: str, status: int | None = None) -> None:
        super().__init__(message)
        self.kind = kind  # a short fixed word, safe as a metric label
        self.status = status


class DatabaseError(SepsiError):
    """PostgreSQL cannot be reached, or holds a schema from a later release."""


class TooLargeError(InputError):
    """Input is past a stated limit."""


class MessageError(InputError):
    """A message from a feed or a file cannot be understood."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code  # of HL7's table 0357


class UnauthenticatedError(SepsiError):
    """The caller has not shown who they are."""


class ForbiddenError(SepsiError):
    """The caller's role does not allow this."""


class IssuerError(SepsiError):
    """An identity provider, or another issuer of tokens, cannot be reached or answers wrongly."""
