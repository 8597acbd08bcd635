import pandas as pd
import pytest

from unstick.experiments.data.agreement import ALPHA, KAPPA, coder_agreement


def column(labels):
    return pd.Series([None if label == "-" else label for label in labels], dtype="str")


def figures(model, **coders):
    rows = pd.DataFrame({f"coder:{name}": column(labels) for name, labels in coders.items()})
    table = coder_agreement(rows, column(model))
    return {(row.between, row.measure): (row.value, row.n) for row in table.itertuples()}


def test_a_case_worked_by_hand():
    found = figures("xy-yx", ann="xxyyx", bo="xyyy-", cy="xx---")
    # Four items have two or three votes: 5 x and 5 y. The coincidences of x with y sum to 2,
    # so alpha is 1 - (10 - 1) * 2 / (2 * 5 * 5).
    assert found["coders", ALPHA] == pytest.approx((1 - 18 / 50, 4))
    # They agree on 3/4, and would by chance on 1/2 * 1/4 + 1/2 * 3/4.
    assert found["ann and bo", KAPPA] == pytest.approx((0.5, 4))
    assert found["model and ann", KAPPA] == pytest.approx((0.5, 4))
    # 5 x and 3 y, with one item in dispute.
    assert found["model and ann", ALPHA] == pytest.approx((1 - 7 * 2 / (2 * 5 * 3), 4))
    assert found["model and bo", KAPPA] == (1, 3)
    assert len(found) == 1 + 3 + 6


def test_agreement_is_undefined_without_shared_items_or_variation():
    found = figures("xxxx", ann="xx--", bo="--xy")
    assert found["ann and bo", KAPPA] == pytest.approx((float("nan"), 0), nan_ok=True)
    assert found["model and ann", ALPHA] == pytest.approx((float("nan"), 2), nan_ok=True)


def test_no_coders_give_no_rows():
    assert figures("") == {}
