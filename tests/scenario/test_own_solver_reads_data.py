"""A solver that reads the whole data, in place of its batch, is refused where that shows."""

import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import UnsoundError

DEMAND = np.random.default_rng(0).normal(size=(800, 5)).round(6)


@pytest.mark.parametrize("per", ["group", "row"])
def test_the_extremes_of_all_rows_are_seen_though_only_one_row_of_a_group_is_drawn(per):
    def certify(solver):
        groups = np.arange(800) // 4
        return rc.scenario.solve_with(solver, lambda x, z: z - x, DEMAND, groups=groups, per=per)

    assert certify(lambda z: z.max(axis=0, initial=0.0)).certificate.k > 0
    with pytest.raises(UnsoundError, match="read the batch that it is given"):
        certify(lambda _: DEMAND.max(axis=0))
