import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sepsi.sources.fhir.pull.notifications import measured_patients
from sepsi.sources.fhir.reading.decoding import decode_json, decode_lines
from sepsi.sources.fhir.reading.text import mended

BAD = [rb"\ud83d", rb"\uDE00", rb"\u0000", b"\0", b"\xe9", b"\xed\xa0\xbd", b"\t", rb"\x", rb"\u12"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.sampled_from('\\"/\nud830é\U0001f600')), st.booleans())
def test_sound_text_is_left_as_it_is(text, escaped):
    assert json.loads(mended(json.dumps(text, ensure_ascii=escaped).encode())) == text


@pytest.mark.parametrize("bad", BAD)
def test_a_resource_with_bad_text_is_read_from_a_page_a_line_and_a_notification(bad):
    place = b'{"resourceType":"Location","id":"w","name":"A%bZ"}' % bad
    page = b'{"resourceType":"Bundle","entry":[{"resource":%b}]}' % place
    for (entry,) in (decode_json(page, Counter()), decode_lines([place + b"\n"], Counter())):
        name = entry.resource.name
        assert (name[0], name[-1], name.isprintable()) == ("A", "Z", True)

    result = b'{"resourceType":"Observation","subject":{"reference":"Patient/p","display":"%b."}}'
    assert measured_patients(result % bad) == {"p"}
