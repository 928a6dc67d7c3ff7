"""The second-stage decisions that go with a certified first stage, for given scenarios."""

from collections.abc import Iterator, Mapping

import numpy as np

from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.search.design import Design


class Recourse(Mapping[str | int, Array]):
    """The values of the inner variables, each with the scenario as its first axis.

    A variable is looked up by its name, or by its place in the order of making. Where no
    recourse exists, the values are those that come nearest.

    Attributes:
        exists: For each scenario, whether these values meet its constraints within the tolerance.
        shortfall: The most by which one of them fails, or NaN if the scenario was not solved.
    """

    def __init__(self, template: RecourseTemplate, design: Design, batch: Batch) -> None:
        stages = map(template.stage, template.parts(batch))
        solved = [template.solved(design.point, stage, cold=True) for stage in stages]
        table, self.shortfall = map(np.concatenate, zip(*solved, strict=True))
        self.exists: Array = self.shortfall <= design.tolerances.tolerance
        table[np.isnan(self.shortfall)] = np.nan
        columns = np.hsplit(
            table, np.cumsum([np.prod(each, dtype=int) for each in template.shapes])
        )
        self._values = [
            part.reshape(-1, *shape) for part, shape in zip(columns, template.shapes, strict=False)
        ]
        names = template.inner_names
        self._keys = [
            name if name is not None and names.count(name) == 1 else place
            for place, name in enumerate(names)
        ]

    def __getitem__(self, key: str | int) -> Array:
        if key in self._keys:
            return self._values[self._keys.index(key)]
        if isinstance(key, int) and 0 <= key < len(self):
            return self._values[key]
        raise KeyError(f"{key!r} is none of the inner variables, {self._keys}.")

    def __iter__(self) -> Iterator[str | int]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        found = f"A recourse exists for {self.exists.sum():,} of {len(self.exists):,} scenarios."
        return f"{found}\n{dict(self)!r}"
