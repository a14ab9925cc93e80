"""PhysioNet tables, as published and as a spreadsheet saves them."""

import pytest

from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.physionet.psv import read_physionet
from tests.support.charts import hours_of, plain, values

TEXT = """\
HR|Temp|FiO2|Calcium|Age|Gender|SepsisLabel
NaN|NaN|NaN|NaN|61.5|1|0
97|38.61|4000|8.4|61.5|1|0
NaN|NaN|0.4|1.1|61.5|1|1
"""


def cohort_of(text):
    return read_physionet([("p1", "p1.psv", text)]).cohort(Site())


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\n\n"),
        TEXT.replace("|", "\t").upper(),
        TEXT.replace("|", ",").replace("NaN", "") + ",,,,,,\n",
        TEXT.replace("|", ";").replace(".", ","),
        TEXT.replace("|", " | ").replace("NaN", "N/A"),
        TEXT.replace("97", '"97"'),
        TEXT.replace("4000", "4,000"),  # the other cells show that the point is the decimal mark
        TEXT.replace("Label\n", "Label\n||||-|-|-\n"),
        f"```\n{TEXT}```\n",
        TEXT + "Total|38.61|4000.4|9.5|184.5|3|1\n",
        TEXT.replace("38.61", "\uff13\uff18\uff0e\uff16\uff11"),
        TEXT.replace("4000", '"inf"'),
        "Export of bed 4\n\n" + TEXT,
    ],
)
def test_each_row_is_an_hour_however_the_table_was_saved(text):
    cohort = cohort_of(text)
    assert values(cohort) == [
        ("calcium", 8.4),
        ("fio2", 0.4),
        ("heart_rate", 97),
        ("ionised_calcium", 1.1),
        ("temperature", 38.61),
    ]
    assert plain(hours_of(cohort).last("heart_rate")) == [None, 97, 97]
    assert (cohort.stays[0].age, cohort.stays[0].sex) == (61.5, "male")
    assert cohort.rejected == {"implausible": 1}
    assert cohort.records.diagnoses["p1"].onset == (2 + 6) * 3600  # the label leads by six hours
    assert hours_of(cohort).setting.tolist() == ["intensive_care"] * 3
    assert not cohort.stays[0].flags


def test_an_impossible_age_is_unknown_and_not_a_childs():
    assert cohort_of(TEXT.replace("61.5", "-1")).stays[0].age is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a|b\n1|2\n", "no header"),
        ("HR|Temp\n \n", "no rows"),
        ("HR|Temp|HR\n1|2|3\n", "hr appears twice"),
        (TEXT.replace("97", "fast"), "line 3, column HR: not a number"),
        ("HR|FiO2\n80|NaN\n97|4,000\n", "line 3, column FiO2: is that a decimal or a thousands"),
        (TEXT + "80|37\n", "line 5 has 2 columns"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=f"p1.psv: .*{message}"):
        cohort_of(text)


@pytest.mark.parametrize(
    "text",
    [
        "HR|SBP|Patient ID\n80|120|a\n90|120|b\n",
        "HR|Age\n80|66\n90|31\n",
        "HR|Gender\n80|0\n90|1\n",
        "HR|ICULOS\n80|1\n81|2\nHR|ICULOS\n90|1\n",
    ],
)
def test_several_patients_in_one_file_are_refused(text):
    with pytest.raises(InputError, match=r"a\.psv: the rows are not one patient's"):
        read_physionet([("a", "a.psv", text)])


def test_unknown_columns_are_named_and_their_values_counted():
    text = "id|HR|SBP|Pulse|Unit1|Empty\n1|80|120|81|1|\n2|80|120|NaN|1|\n"
    batch = read_physionet([("a", "a.psv", text)])
    assert batch.rejected == {"unknown_column": 3}
    assert batch.notes == ["Columns that are not read: id, Pulse."]
