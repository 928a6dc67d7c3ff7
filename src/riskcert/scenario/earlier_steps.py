"""Refusing scenarios that an earlier step of a closed loop used."""

from collections import Counter

from riskcert.errors import UnsoundError
from riskcert.samples import Samples, overlap
from riskcert.samples.keys import Keys

# Of each step, so many rows are remembered by their keys, in 1 KB...
_SKETCHED = 64
# ...and so many of those lead back to it.
_INDEXED = 8
# The oldest half is forgotten at this many steps, which take about 100 MB.
_MOST_STEPS = 50_000
# Independent draws hardly ever give the same rows in the same order, if this many of them differ.
_TOO_VARIED_TO_REPEAT = 6


class EarlierSteps:
    """A sketch of each step's scenarios. Discrete ones recur by chance, which is allowed for."""

    def __init__(self) -> None:
        self._steps: dict[int, tuple[Keys, str]] = {}
        self._last_step_of: dict[int, int] = {}

    def add(self, step: int, samples: Samples) -> None:
        """Remember the ``samples`` of this ``step``, unless an earlier one used them."""
        sketch, last_step_of = overlap.sketch(samples, _SKETCHED), self._last_step_of
        keys = sketch[0].tolist()
        for earlier, _ in Counter(filter(None, map(last_step_of.get, keys))).most_common(1):
            seen, fingerprint = self._steps[earlier]
            is_same = fingerprint == samples.fingerprint and len(keys) >= _TOO_VARIED_TO_REPEAT
            if is_same or overlap.count_shared(seen, sketch):
                raise UnsoundError(
                    f"Step {earlier:,} used these scenarios, or many of them. They shaped its "
                    "design, and so the state that this step starts from, and a mean risk would be "
                    "false. Draw fresh scenarios at every step, or pass rc.samples.drawn(draw, n)."
                )
        self._steps[step] = sketch, samples.fingerprint
        last_step_of.update(dict.fromkeys(keys[:_INDEXED], step))
        if len(self._steps) >= _MOST_STEPS:
            first = step - _MOST_STEPS // 2
            self._steps = {at: each for at, each in self._steps.items() if at > first}
            self._last_step_of = {key: at for key, at in last_step_of.items() if at > first}
