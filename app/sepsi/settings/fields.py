"""What the groups of settings share."""

from pydantic import BeforeValidator, ConfigDict

STRICT = ConfigDict(
    frozen=True, extra="forbid", hide_input_in_errors=True, str_strip_whitespace=True
)
ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
