import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuesim.storage.tables import column_types, from_csv, records, to_csv

pytestmark = pytest.mark.filterwarnings("error")


def round_trip(table):
    return from_csv(to_csv(table).decode(), column_types(table))


@given(st.lists(st.text("=+-@' ,\"1a", min_size=1) | st.sampled_from(["NA", "nan"]), min_size=1))
def test_text_is_no_formula_and_comes_back(names):
    table = pd.DataFrame({"name": names, "value": -1 / 3})
    written = pd.read_csv(io.BytesIO(to_csv(table)), dtype=str, na_filter=False)
    assert not written["name"].str.match(r"\s*[=+\-@]").any()
    assert round_trip(table).equals(table)


def test_a_wide_table_comes_back_with_no_warning():
    table = pd.DataFrame({f"c{i}": [("=a", 0.5, 1)[i % 3]] for i in range(600)})
    assert round_trip(table).copy().equals(table)


def test_what_is_missing_stays_missing():
    table = pd.DataFrame({"queue": [None, None], "some": ["a", None], "x": [np.nan, -np.inf]})
    assert records(round_trip(table)) == [
        {"queue": None, "some": some, "x": None} for some in ("a", None)
    ]


def test_whole_numbers_with_gaps_stay_whole():
    table = pd.DataFrame({"least": pd.array([38, None], "Int64"), "x": 0.5})
    assert to_csv(table) == b"least,x\n38,0.5\n,0.5\n"
    assert round_trip(table).equals(table)
    assert json.dumps([row["least"] for row in records(table)]) == "[38, null]"
