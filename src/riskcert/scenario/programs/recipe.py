"""The options of a program file's run, for `solve_program` and ``riskcert scenario`` alike."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from riskcert.certificate.recipe import RecordedSettings
from riskcert.errors import InputError, Option
from riskcert.fields import RECORDED, About
from riskcert.fields.shared import BETA, SEED, Count, Group, Independent, Per, Probability
from riskcert.formats.files import PathLike
from riskcert.tables.options import Options

_FORMAT_OF_SUFFIX = {".mps": "mps", ".qps": "mps", ".lp": "lp"}
# The options that only an MPS or LP file takes.
MODEL_OPTIONS = ("recourse", "objective_share", "lower", "upper", "as_written", "negated", "shift")


def model_format(path: PathLike) -> str | None:
    """Return the format that a file's name shows, if it is that of a model."""
    return _FORMAT_OF_SUFFIX.get(Path(Path(path).name.lower().removesuffix(".gz")).suffix)


def _columns(label: str, meaning: str) -> About:
    return About(label, f"A column, or a pattern with *, that {meaning}.", "texts", "COLUMN")


class ProgramSettings(RecordedSettings, frozen=True, kw_only=True, tag="scenario"):
    """A program's source, and how to solve it. A run fills in ``program`` and ``beta``."""

    program: Annotated[dict[str, Any], RECORDED] = field(default_factory=dict)
    reading: Options = Options()
    beta: Annotated[
        Probability | None, replace(BETA, otherwise="the file's 'confidence', or 0.01")
    ] = None  # type: ignore[assignment]
    target_risk: Annotated[
        Probability | dict[str, Probability] | None,
        About(
            "Risk to allow",
            "Find the cheapest design that is certified at this risk. Repeat it with names, to "
            "give each constraint its own.",
            "by constraint",
            "[NAME=]RISK",
            first=True,
        ),
    ] = None
    each: Annotated[
        bool,
        About(
            "For each row",
            "Give every row of the constraints the target risk for itself.",
            "switch",
        ),
    ] = False
    discard: Annotated[
        Count, About("Scenarios to give up", "Give up at most this many scenarios.", "count")
    ] = 0
    tolerance: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        About("Tolerance", "How far a scenario may miss and not count.", "number"),
    ] = None
    expected_k: Annotated[
        Count | None,
        About("Guess of k", "A guess of k, made before seeing the scenarios.", "count"),
    ] = None
    two_sided: Annotated[
        bool, About("A lower bound too", "Also bound the risk from below.", "switch")
    ] = False
    max_risk: Annotated[
        Probability | None,
        About(
            "Most risk in a sweep",
            "Of a sweep over rho and tau, take the cheapest design with at most this risk.",
            "number",
        ),
    ] = None
    solver: Annotated[
        str | None, About("Solver", "A CVXPY solver, such as HIGHS or CLARABEL.", "text", "NAME")
    ] = None
    recourse: Annotated[
        list[str],
        About(
            "Decided later",
            "Variables of an MPS or LP file that are decided once a scenario is known, such as "
            "'flow*'.",
            "texts",
            "PATTERN",
        ),
    ] = field(default_factory=list)
    objective_share: Annotated[
        Probability | None,
        About(
            "Share for the mean cost",
            "The share of the scenarios over which the cost of a recourse is averaged. They are "
            "not counted.",
            "number",
        ),
    ] = None
    lower: Annotated[list[str], _columns("Lower limits", "gives its row's lower limit")] = field(
        default_factory=list
    )
    upper: Annotated[list[str], _columns("Upper limits", "gives its row's upper limit")] = field(
        default_factory=list
    )
    as_written: Annotated[
        list[str], _columns("As written", "replaces the model's number as it stands")
    ] = field(default_factory=list)
    negated: Annotated[list[str], _columns("Negated", "is minus the model's number")] = field(
        default_factory=list
    )
    shift: Annotated[
        dict[str, float],
        About(
            "Moved constants",
            "Add this to a column, after any negation, to get the model's number.",
            "by constraint",
            "COLUMN=NUMBER",
        ),
    ] = field(default_factory=dict)
    seed: Annotated[Count, SEED] = 0
    group: Group = None
    per: Per = "group"
    independent: Independent = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target_risk is None:
            if self.each:
                raise InputError(Option("each"), " needs ", Option("target_risk"), ".")
            return
        is_given = {
            "discard": self.discard > 0,
            "two_sided": self.two_sided,
            "expected_k": self.expected_k is not None,
            "max_risk": self.max_risk is not None,
        }
        if clashes := [Option(name) for name, given in is_given.items() if given]:
            reason = " chooses by itself what to give up, and claims the target alone. Leave out "
            raise InputError(Option("target_risk"), reason, clashes[0], ".")
