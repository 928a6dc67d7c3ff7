"""What every goal is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.certificate import Certificate
from riskcert.certificate.tracking import Side
from riskcert.errors import bad_argument
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource

PerClass = bool | Iterable[Any]
TargetRange = tuple[float | None, float | None]

# The share of the rows that is not counted, if a goal needs some to choose widths or thresholds.
SET_ASIDE = 0.25


@dataclass(frozen=True, kw_only=True)
class GoalOptions:
    """The user's arguments that say what to certify, as `certify_model` describes them.

    Attributes:
        classify: Whether y holds labels, and not numbers.
        of_outcomes: Whether the model only says if each case passed.
    """

    classify: bool
    tolerance: ArrayLike | None = None
    target_risk: float | Mapping[Any, float] | None = None
    target_precision: Mapping[Any, float] | None = None
    width: str = "constant"
    side: Side = "both"
    target_range: TargetRange | None = None
    quantiles: Sequence[Any] | None = None
    of_outcomes: bool = False
    loss: Any = None
    loss_range: ArrayLike | None = None
    per_class: PerClass = False
    abstain: bool = False
    by: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.abstain, bool | np.bool_):
            raise bad_argument("abstain", "True or False", self.abstain)
        if not isinstance(self.width, str) or self.width not in ("auto", "constant"):
            raise bad_argument("width", '"auto" or "constant"', self.width)
        if not isinstance(self.side, str) or self.side not in get_args(Side):
            raise bad_argument("side", '"both", "upper" or "lower"', self.side)
        if self.quantiles is not None:
            given = self.quantiles if isinstance(self.quantiles, tuple | list) else ()
            if [each is not None for each in given] != [self.side != "upper", self.side != "lower"]:
                allowed = "a model of the lower end and one of the upper, with None for no limit"
                raise bad_argument("quantiles", allowed, self.quantiles)


@dataclass(frozen=True)
class CertifiedPredictor:
    """What a goal returns.

    Attributes:
        model: The fitted model.
        predictor: What answers new rows: ``model``, with its intervals or thresholds if it has any.
        certificate: The claims about ``predictor``.
    """

    model: Any
    predictor: Any
    certificate: Certificate


@dataclass(frozen=True)
class Goal(ABC):
    """One kind of claim about a model, and the method that earns it."""

    options: GoalOptions

    @property
    def needs_scores(self) -> bool:
        """Whether a network's outputs are wanted as they are, and not as the likeliest class."""
        return False

    @property
    def needs_uncounted_rows(self) -> bool:
        """Whether rows must be set aside even for a model that is trained already."""
        return False

    @property
    def uncounted_share(self) -> float:
        """The share of the rows that is set aside for a model that is trained already."""
        return SET_ASIDE if self.needs_uncounted_rows else 0.0

    @abstractmethod
    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        """Return a predictor, with its certificate on the counted samples of ``split``.

        Args:
            source: Gives the model, and what every claim about it assumes.
            split: The samples.
            y: The truth for each of the user's rows, counted or not.
        """
