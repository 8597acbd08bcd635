import pandas as pd

from unstick.data.categories import categories


def test_numbers_become_quartiles_and_a_column_of_rare_values_is_left_out():
    columns = {
        "age": [*range(1, 41), None],
        "forum": ["a"] * 30 + ["b"] * 9 + ["Ann's own", ""],
        "day": pd.date_range("2024-01-01", periods=41).astype(str),
        "email": ["a@home"] * 20 + ["b@home"] * 21,
        "name": [f"person {number}" for number in range(41)],
    }
    found = categories(pd.DataFrame(columns))
    assert found.pop("day")[0] == "2024-01-01 to 2024-01-11"
    assert {name: list(values.unique()) for name, values in found.items()} == {
        "age": ["1 to 10", "11 to 20", "21 to 30", "31 to 40", "(blank)"],
        "forum": ["a", "b", "(other)", "(blank)"],
    }
