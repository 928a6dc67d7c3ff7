"""A privacy budget in a SQLite file, shared by every thread and process that names it."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from fractions import Fraction
from multiprocessing import current_process
from pathlib import Path
from typing import Any, NamedTuple, Self

from riskcert import formats
from riskcert.bounds.selection import Adjacency, sensitivity
from riskcert.errors import BudgetError, FileError, InputError, Job, Option, bad_argument
from riskcert.formats.files import PathLike, staged
from riskcert.private.budget import Amount, format_amount, parse_amount

_APPLICATION_ID = int.from_bytes(b"rcPL")  # SQLite's mark for the kind of a file.
_WAIT_SECONDS = 60  # For other processes' charges, each of which takes one write to disk.


@dataclass(frozen=True)
class Charge:
    """One spend: when (UTC), how much, under which adjacency, and for what."""

    time: str
    epsilon: Fraction
    protects: str
    purpose: str


@dataclass(frozen=True)
class Statement:
    """A ledger at one moment: the total epsilon, and every spend, oldest first."""

    budget: Fraction
    charges: tuple[Charge, ...]

    @property
    def spent(self) -> Fraction:
        """The sum of the charges."""
        return sum((charge.epsilon for charge in self.charges), Fraction(0))

    @property
    def remaining(self) -> Fraction:
        """What may still be spent."""
        return self.budget - self.spent

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values, with each amount as the nearest float."""
        totals = {name: float(getattr(self, name)) for name in ("budget", "spent", "remaining")}
        charges = [{**asdict(charge), "epsilon": float(charge.epsilon)} for charge in self.charges]
        return {**totals, "charges": charges}

    def __str__(self) -> str:
        spent, budget, left = map(format_amount, (self.spent, self.budget, self.remaining))
        lines = [
            f"  {c.time}  {format_amount(c.epsilon):>6}  {c.protects}  {c.purpose}"
            for c in self.charges
        ]
        return "\n".join([f"Spent {spent} of epsilon = {budget}; {left} is left.", *lines])


class _Balance(NamedTuple):
    """What a charge must know. ``protects`` is None until there has been one."""

    budget: Fraction
    spent: Fraction
    protects: str | None


class Ledger:
    """An existing ledger. It holds only its path, so clones and pickles share the one budget.

    Attributes:
        path: The file, as an absolute path.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = _check_path(path)
        with _open_transaction(self.path) as database:
            _read_balance(database, self.path)

    @classmethod
    def create(cls, path: PathLike, budget: Amount) -> Self:
        """Return a new ledger with nothing spent. An existing file is never replaced."""
        total, file = parse_amount(budget, "budget"), _check_path(path)
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {formats.LEDGER.version}")
            database.execute("CREATE TABLE budget (epsilon TEXT)")
            database.execute(
                "CREATE TABLE charges (time TEXT, epsilon TEXT, protects TEXT, purpose TEXT)"
            )
            database.execute("INSERT INTO budget VALUES (?)", [str(total)])
            content = database.serialize()
        with staged(file) as scratch, scratch.open("wb") as written:
            written.write(content)
            written.flush()
            os.fsync(written.fileno())
            # The name is claimed last, so that a full disk leaves nothing in the way.
            file.touch(exist_ok=False)
        return cls(file)

    def statement(self) -> Statement:
        """Return the budget and the charges as they stand now."""
        with _open_transaction(self.path) as database:
            statement = _read_statement(database, self.path)
            if _recall_total(database) not in (None, statement.spent):
                raise FileError(
                    f"The ledger {self.path} is damaged: its charges do not add up to its total."
                )
            return statement

    def charge(
        self,
        epsilon: Amount,
        purpose: str = "",
        adjacency: Adjacency = "add-remove",
        unit: str = "row",
    ) -> None:
        """Record a spend on disk, or raise `BudgetError`. Call it before the draw.

        Epsilons add up only under one adjacency and one unit, so the first charge fixes both.
        """
        # A misspelt first charge would shut out every later one.
        sensitivity(adjacency)
        if unit not in ("row", "group"):
            raise bad_argument("unit", '"row" or "group"', unit)
        amount, protects = parse_amount(epsilon), f"{adjacency} {unit}"
        with _open_transaction(self.path, write=True) as database:
            before = _read_balance(database, self.path)
            if before.protects not in (None, protects):
                raise BudgetError(
                    f"The ledger {self.path} counts epsilon for '{before.protects}', and a "
                    f"charge for '{protects}' does not add to that. Use the same settings."
                )
            if amount > (remaining := before.budget - before.spent):
                left, budget = format_amount(remaining), format_amount(before.budget)
                raise BudgetError(
                    f"The ledger {self.path} has {left} of {budget} left, and this needs "
                    f"epsilon = {format_amount(amount)}. Nothing was spent."
                )
            now = datetime.now(UTC).isoformat(timespec="seconds")
            row = [now, str(amount), protects, purpose]
            database.execute("INSERT INTO charges VALUES (?, ?, ?, ?)", row)
            _keep_total(database, before.spent + amount)

    def __repr__(self) -> str:
        return f"Ledger({str(self.path)!r})"


LedgerLike = Ledger | PathLike | None


def charge(
    ledger: LedgerLike, epsilon: Amount, purpose: str, adjacency: Adjacency, unit: str = "row"
) -> None:
    """Charge a ledger or the ledger at a path, if there is one."""
    if ledger is not None:
        opened = ledger if isinstance(ledger, Ledger) else Ledger(ledger)
        opened.charge(epsilon, purpose, adjacency, unit)


def in_lasting_worker() -> bool:
    """Return whether this process outlives its tasks, in the folder where it was first started."""
    return current_process().name.startswith(("LokyProcess", "Dask Worker"))


def _check_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise bad_argument("the ledger", "the path of a ledger file", path)
    if not Path(path).is_absolute() and in_lasting_worker():
        raise InputError(
            f"In a joblib or Dask worker, {os.fspath(path)!r} may name another ledger than it "
            "does for you. Pass a Ledger, or an absolute path."
        )
    return Path(path).absolute()


@contextmanager
def _open_transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        create = Job("ledger", "riskcert.private.Ledger.create")
        raise FileError(
            f"There is no ledger at {path}. Make one with ", create, " and ", Option("budget"), "."
        )
    try:
        address = f"{path.as_uri()}?mode=rw"
        connection = sqlite3.connect(address, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)
        with closing(connection) as database:
            # EXTRA also syncs the folder, so that a power cut cannot undo a commit.
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise FileError(f"Cannot use {path} as a ledger: {error}.") from error


def _read_statement(database: sqlite3.Connection, path: Path) -> Statement:
    budget = _read_budget(database, path)
    with _reporting_damage(path):
        rows = database.execute("SELECT * FROM charges ORDER BY rowid")
        charges = tuple(Charge(time, _parse_stored(amount), *rest) for time, amount, *rest in rows)
    return Statement(budget, charges)


def _read_balance(database: sqlite3.Connection, path: Path) -> _Balance:
    """Return the balance. Every charge is read only if no total was kept, or it is out of date."""
    budget = _read_budget(database, path)
    if (spent := _recall_total(database)) is None:
        spent = _read_statement(database, path).spent
    first = database.execute("SELECT protects FROM charges ORDER BY rowid LIMIT 1").fetchone()
    return _Balance(budget, spent, None if first is None else str(first[0]))


def _read_budget(database: sqlite3.Connection, path: Path) -> Fraction:
    if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise FileError(f"{path} is not a riskcert ledger.")
    formats.LEDGER.check_version(database.execute("PRAGMA user_version").fetchone()[0], path)
    with _reporting_damage(path):
        [(budget,)] = database.execute("SELECT epsilon FROM budget")
        return _parse_stored(budget)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise FileError(f"The ledger {path} is damaged: {error}") from error


def _keep_total(database: sqlite3.Connection, spent: Fraction) -> None:
    """Store the sum of the charges, until any program changes them: an earlier release, say."""
    database.execute("CREATE TABLE IF NOT EXISTS total (spent TEXT, seal INTEGER)")
    for change in ("INSERT", "UPDATE", "DELETE"):
        database.execute(
            f"CREATE TRIGGER IF NOT EXISTS forget_total_on_{change.lower()} "
            f"AFTER {change} ON charges BEGIN DELETE FROM total; END"
        )
    text = f"{spent.numerator:x}/{spent.denominator:x}"  # Python limits decimal digits.
    database.execute("DELETE FROM total")
    database.execute("INSERT INTO total VALUES (?, ?)", [text, _seal_total(database, text)])


def _recall_total(database: sqlite3.Connection) -> Fraction | None:
    """Return the sum that `_keep_total` stored, if it still holds."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'total'").fetchone():
        return None
    kept = database.execute("SELECT spent, seal FROM total").fetchone()
    if kept is None or kept[1] != _seal_total(database, kept[0]):
        return None
    return Fraction(*(int(part, 16) for part in kept[0].split("/")))


def _seal_total(database: sqlite3.Connection, text: object) -> int:
    """Return a checksum that changes with the total, the last charge, and any table or trigger."""
    queries = ("SELECT max(rowid) FROM charges", "PRAGMA schema_version")
    state = [text, *(database.execute(query).fetchone()[0] for query in queries)]
    return zlib.crc32(repr(state).encode())


def _parse_stored(text: str) -> Fraction:
    return parse_amount(Fraction(*map(int, text.split("/"))), "each amount")
