import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskcert.errors import InputError
from riskcert.scenario.programs.formulas import MAX_CHARACTERS, MAX_DEPTH, Formula, parse_cell

DELTA = {0: np.array([2.0, 0.5]), 1: np.array([-3.0, 4.0])}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (7, lambda a, b: 7),
        (" −1.5e-1 ", lambda a, b: -0.15),
        ("1/4 + 2*pi", lambda a, b: 0.25 + math.tau),
        (
            "-(2 - delta[1]) / 4 - sqrt(9) * (delta[0] - delta[1] * 2)",
            lambda a, b: 6.25 * b - 3 * a - 0.5,
        ),
        ("-delta[0]^2 + 1", lambda a, b: 1 - a * a),
        ("2**-delta[0]^2", lambda a, b: 0.5 ** (a * a)),
        ("8 - delta[1] - 2 / delta[0] / 4", lambda a, b: 8 - b - 0.5 / a),
        ("delta[1] % 2.5 + delta[ 1 ] // 2", lambda a, b: b % 2.5 + math.floor(b / 2)),
        ("math.sin(delta[0]) * Abs(delta[1])", lambda a, b: math.sin(a) * abs(b)),
        ("max(delta[0], delta[1], 3) - Min(1, ln(E))", lambda a, b: max(a, b, 3) - 1),
        ("atan2(delta[1], delta[0])", lambda a, b: math.atan2(b, a)),
        ("+".join(["delta[0]"] * 500), lambda a, b: 500 * a),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_values(cell, expected):
    parsed = parse_cell(cell, "cell")
    values = parsed(DELTA) if isinstance(parsed, Formula) else [parsed] * 2
    assert list(values) == pytest.approx([expected(2, -3), expected(0.5, 4)], rel=1e-14)
    if isinstance(parsed, Formula):
        constant, multiples = parsed.split()
        total = constant + sum(weight * part(DELTA) for part, weight in multiples.items())
        assert total == pytest.approx(values, rel=1e-14)


@pytest.mark.parametrize(
    "cell",
    [
        *("__import__('os')", "delta.shape", "open(1)", "math.factorial(9)", "lambda: 1", "x"),
        *("delta", "delta[-0.5]", "delta[0.5]", "delta[True]", "delta[0][0]", "delta[1+1]"),
        *("1,5", "1 2", "", "1j", "True", "1 if 1 else 2", "not 1", "[1]", "sin(1, 2)", "max(1)"),
        *("nan", "1e999", "1/0", "9^9^9^9", "(-1)^0.5", "9" * 5000 + "+1", "sin(*delta)"),
        *(None, True, ["1"], {}, 10**400, math.nan),
    ],
    ids=lambda value: str(value)[:20],
)
def test_anything_else_is_refused_by_name(cell):
    with pytest.raises(InputError, match=r"^A_d\[1\]\[2\] = "):
        parse_cell(cell, "A_d[1][2]")


@pytest.mark.parametrize(
    "cell",
    [
        "1" * (MAX_CHARACTERS + 1),
        "-" * (MAX_DEPTH + 1) + "1",
        "-" * (MAX_CHARACTERS - 1) + "1",
        "1+(" * MAX_DEPTH + "1" + ")" * MAX_DEPTH,
        "1^" * 4000 + "1",
    ],
    ids=range(5),
)
def test_limits(cell):
    with pytest.raises(InputError, match="than the limit"):
        parse_cell(cell, "cell")


TOKENS = [*"()[]+-*/^%,. 0129e", "delta", "delta[1]", "math.", "max(", "pi", "if", "for", "\0"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=8).map("".join) | st.text(max_size=5))
def test_any_text_gives_a_value_or_one_error(cell):
    try:
        parsed = parse_cell(cell, "cell")
    except InputError as error:
        assert str(error).startswith("cell = ")
    else:
        assert parsed.columns if isinstance(parsed, Formula) else math.isfinite(parsed)
