"""The recipe of ``riskcert backtest``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from riskcert import formats
from riskcert.audit.backtesting import Backtest, backtest_table
from riskcert.certificate import load_certificate
from riskcert.certificate.recipe import recorded_recipe
from riskcert.errors import FileError, InputError, Option
from riskcert.fields import About
from riskcert.fields.shared import Force, Group, Per, Positive, Probability, TableFile, Time
from riskcert.learn.regions import Shape
from riskcert.tables.options import Options
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.registry import read_recipe
from riskcert.workflows.running import FrontEnd, Recipe, load_table

_TESTED = ("region", "learn", "certify", "scenario")


class BacktestRecipe(Recipe, frozen=True, kw_only=True, tag="backtest"):
    """Fit on a record's past, count failures in the next stretch, and move on.

    By default it tests a box. Dependent rows are not refused here: this measures what they do to a
    bound, and issues no certificate.
    """

    EXAMPLES = (
        "riskcert backtest load.csv --train 90d --test 1w --plot backtest.png",
        "riskcert backtest load.csv --target load --prediction forecast --target-risk 0.05",
    )

    table: TableFile
    shape: Annotated[Shape | None, About("Shape", "Test a region.", "choice", first=True)] = None
    target: Annotated[
        str | None, About("Target", "Test a model that predicts this column.", "column", first=True)
    ] = None
    prediction: Annotated[
        str | None,
        About(
            "Column of predictions", "With `target`: test this column, and fit no model.", "column"
        ),
    ] = None
    tolerance: Annotated[
        Positive | None,
        About("Error to allow", "With `target`: the largest error that is no failure.", "number"),
    ] = None
    target_risk: Annotated[
        Probability | None,
        About("Risk to allow", "The share of cases that each fit may let fail.", "number"),
    ] = None
    program: Annotated[
        str | None, About("Program", "Test this scenario program's design.", "program")
    ] = None
    like: Annotated[str | None, About("Like", "Test the settings of a saved result.", "result")] = (
        None
    )
    train: Annotated[
        str | None,
        About(
            "Length of the past",
            "The past of each fit: a number of rows, or a duration such as 30d.",
            "span",
            otherwise="half",
        ),
    ] = None
    test: Annotated[
        str | None,
        About("Length of a stretch", "One stretch.", "span", otherwise="a tenth of the rest"),
    ] = None
    gap: Annotated[str, About("Gap", "How much to leave out before a stretch.", "span")] = "0"
    expanding: Annotated[bool, About("Whole past", "Fit on all of the past.", "switch")] = False
    time: Time = None
    group: Group = None
    per: Per = "group"
    reading: Options = Options()
    plot: Annotated[str | None, About("Plot", "Draw it, as .png, .svg or .pdf.", "out file")] = None
    force: Force = False

    def __post_init__(self) -> None:
        super().__post_init__()
        names = ("shape", "target", "program", "like")
        asked = [Option(name) for name in names if getattr(self, name) is not None]
        if len(asked) > 1:
            raise InputError("Give ", asked[0], " or ", asked[1], ", not both.")
        for name in ("prediction", "tolerance"):
            if getattr(self, name) is not None and self.target is None:
                raise InputError(Option(name), " goes with ", Option("target"), ".")
        if self.plot is not None and Path(self.plot).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError("Name a .png, .svg or .pdf file for ", Option("plot"), ".")

    def perform(self, front: FrontEnd) -> Outcome:
        settings = self._tested_settings()
        group = self.group or settings.get("group")
        reading = {**settings.get("reading", {}), **self.reading.given()}
        needed = filter(
            None, [group, self.time, *map(settings.get, ("target", "prediction", "score"))]
        )
        table = load_table(self.table, reading, needed, front)
        settings |= {"reading": table.options, "group": group, "independent": True}
        if self.per == "row":
            settings["per"] = self.per
        if self.target_risk is not None:
            settings["target_risk"] = self.target_risk
        spans = {name: getattr(self, name) for name in ("train", "test", "gap", "expanding")}
        found = backtest_table(read_recipe(settings), table, self.time, group, **spans)
        return Outcome(
            sentence=str(found),
            tables=[found.listing()],
            paragraphs=[found],
            figures=found.to_dict(),
            writers=[partial(_save_plot, found)],
        )

    def _tested_settings(self) -> dict[str, Any]:
        """Return the recipe to test, as a certificate would record it."""
        if self.like is not None:
            like = Path(self.like)
            file = like / formats.CERTIFICATE.file if like.is_dir() else like
            recorded = recorded_recipe(load_certificate(file))
            if recorded is None or recorded["name"] not in _TESTED:
                raise FileError(f"{like} was not made by region, learn, certify or scenario.")
            return {name: value for name, value in recorded.items() if name != "header"}
        if self.program is not None:
            from riskcert.scenario.programs import load_program

            return {"name": "scenario", "program": load_program(self.program).source}
        if self.target is not None:
            given = {"name": "certify", "prediction": self.prediction} if self.prediction else {}
            return {"name": "learn", "target": self.target, "tolerance": self.tolerance, **given}
        return {"name": "region", "shape": self.shape or "box"}


def _save_plot(found: Backtest, path: Path) -> None:
    from riskcert.plots import save_figure

    save_figure(found.plot(), path)
