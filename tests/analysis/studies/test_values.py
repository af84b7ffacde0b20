import pytest

from queuesim.analysis.studies.values import ascending


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2s", "500ms", 10, "1min"], ["500ms", 10, "2s", "1min"]),
        (["lifo", "fifo"], ["lifo", "fifo"]),
        ([5, None, [1], 2], [5, None, [1], 2]),
    ],
)
def test_values_are_sorted_if_all_have_a_size(values, expected):
    assert sorted(values, key=ascending(values, "100ms")) == expected
