"""A table that has been read, and that can say where each of its cells came from."""

import reprlib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.arrays import Mask
from riskcert.errors import (
    Answer,
    FileError,
    FileQuestion,
    Option,
    Part,
    Speller,
    in_python,
    join_parts,
)
from riskcert.tables.spelling import are_times, parsed_if_plain, plain_numbers

# A message lists this many names, and this many characters of each, to stay within a few lines.
NAMES_SHOWN = 12
_CHARACTERS_SHOWN = 60


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The rows of a file.

    Attributes:
        frame: The cells. A column is Int64 if all its values are whole, Float64 if they are
            numbers, and String otherwise. Missing cells are null.
        name: What messages call the file.
        lines: For each row, its line or row number in the file, from 1.
        line_word: "line" in a text file, and "row" elsewhere.
        has_header: Whether the names are the file's own, rather than column_1, column_2, ...
        note_parts: The `notes`, each as the parts of a message, since it may mention an option.
        file_columns: The names of all the file's columns, once some are left out.
        left_out: The cells of some of the columns that were left out, as the file has them.
        index: The columns that hold a pandas index. They are no part of the samples, but may name
            groups or show an order in time.
        options: The keywords that `read_table` was given, as JSON values.
        settled: How the cells were in fact read, as keywords of `read_raw`. With them,
            `converted` gives a cell of another file the value that it would have had here.
        empty_columns: Those that were left out for having no values, and not at the user's word.
    """

    frame: pl.DataFrame
    name: str
    lines: NDArray[np.int64]
    line_word: str = "row"
    has_header: bool = True
    note_parts: tuple[tuple[Part, ...], ...] = ()
    file_columns: Sequence[str] = ()
    left_out: "Table | None" = None
    options: dict[str, Any] = field(default_factory=dict)
    settled: dict[str, Any] = field(default_factory=dict)
    index: Sequence[str] = ()
    empty_columns: Sequence[str] = ()

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self.frame.columns

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and why."""
        return tuple(map(join_parts, self.note_parts))

    @property
    def numeric_columns(self) -> list[str]:
        """The names of the columns that hold numbers."""
        return [name for name, kind in self.frame.schema.items() if kind.is_numeric()]

    @property
    def time_columns(self) -> list[str]:
        """The names of the columns that hold dates or times of day."""
        return [column.name for column in self.frame if are_times(column)]

    def find(self, name: str) -> str:
        """Return the column that ``name`` means, in any spelling or as a position in the file."""
        matches = self._columns_by_folded_name.get(folded(name), [])
        if name in matches:
            return name
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise FileError(f"In {self.name}, {name!r} could mean any of {listed(matches)}.")
        if name.isdecimal() and len(name) < 10:
            # A slice, since a position past either end must find nothing.
            for column in (self.file_columns or self.columns)[int(name) - 1 : int(name)]:
                if column in self.columns:
                    return column
        seen = f"{self.name} has no column {name!r}. Its columns are {listed(self.columns)}."
        if self.has_header:
            raise FileError(seen)
        raise FileQuestion(seen, Answer(Option("header", True), "its first row holds the names"))

    def select(self, names: Iterable[str]) -> Self:
        """Return the table of these columns, in this order."""
        found = list(dict.fromkeys(map(self.find, names)))
        if not found:
            raise FileError(f"No column of {self.name} is left to use.")
        frame = pl.DataFrame([self.frame.get_column(name) for name in found])
        return replace(self, frame=frame, file_columns=self.file_columns or self.columns)

    def drop(self, names: Iterable[str]) -> Self:
        """Return the table without these columns."""
        dropped = set(map(self.find, names))
        return self.select(name for name in self.columns if name not in dropped)

    def without_index(self) -> Self:
        """Return the table without the columns of its `index`, unless it has no others."""
        others = [name for name in self.columns if name not in self.index]
        return self.select(others) if self.index and others else self

    def with_left_out(self) -> Self:
        """Return the table with its ``left_out`` columns, which may show how it was collected."""
        if self.left_out is None:
            return self
        cells = self.left_out.frame.drop(self.columns, strict=False)
        if cells.width and not np.array_equal(self.left_out.lines, self.lines):
            cells = cells[np.searchsorted(self.left_out.lines, self.lines)]
        cells = cells.with_columns(pl.col(pl.String).str.strip_chars())
        return replace(self, frame=self.frame.hstack(list(map(parsed_if_plain, cells))))

    def without_last(self, count: int) -> Self:
        """Return the table without its last ``count`` rows."""
        kept = max(len(self) - count, 0)
        return replace(self, frame=self.frame.head(kept), lines=self.lines[:kept])

    def without_rows(self, flagged: Mask) -> Self:
        """Return the table without the ``flagged`` rows."""
        return replace(self, frame=self.frame.filter(~flagged), lines=self.lines[~flagged])

    def with_notes(self, *notes: str | tuple[Part, ...]) -> Self:
        """Return the table with further notes: each a sentence, or the parts of one."""
        added = ((note,) if isinstance(note, str) else note for note in notes)
        return replace(self, note_parts=(*self.note_parts, *added))

    def numbers(
        self, columns: Iterable[str] | None = None, *, allow_missing: bool = False
    ) -> NDArray[np.float64]:
        """Return these columns, or all but an `index`, as a matrix. Allowed gaps are NaN."""
        table = self.without_index() if columns is None else self.select(columns)
        values = [table._to_floats(column) for column in table.frame]
        if not allow_missing:
            for column in values:
                self._refuse_missing(column)
        return pl.DataFrame(values).to_numpy(order="c", writable=True)

    def labels(self, name: str) -> NDArray[Any]:
        """Return one column, such as a target or a group, in which no cell may be missing."""
        self._refuse_missing(self.frame.get_column(self.find(name)))
        return self.label_column(name).to_numpy()

    def label_column(self, name: str) -> pl.Series:
        """Return one column with its missing cells, and with each label in one spelling."""
        column = self.frame.get_column(self.find(name))
        return self._unify_spelling(column) if column.dtype == pl.String else column

    def place(self, row: int) -> str:
        """Return where row number ``row``, from 0, stands in the file: "line 7"."""
        return f"{self.line_word} {self.lines[row]}"

    def cell_error(
        self, column: pl.Series, flagged: pl.Series, *problem: Part | Answer
    ) -> FileError:
        """Return the error that names the first ``flagged`` cell of ``column``.

        It is a `FileQuestion` if the ``problem`` ends in answers.
        """
        row = int(flagged.arg_true()[0])
        cell = "the value" if column[row] is None else reprlib.repr(column[row])
        kind = FileQuestion if isinstance(problem[-1], Answer) else FileError
        return kind(f"{self.name}, {self.place(row)}, column {column.name!r}: {cell} ", *problem)

    def summary(self, spell: Speller = in_python) -> str:
        """Return the sentences that say how many rows and which columns were read.

        Args:
            spell: Writes the options that they mention. By default these are Python's keywords.
        """
        size = f"{counted(len(self), 'row')} and {counted(len(self.columns), 'column')}"
        names = f" ({listed(self.columns)})" if self.has_header else ", with no header,"
        sentences = [f"Read {size}{names} from {self.name}."]
        if text := [name for name in self.settled.get("text", []) if name in self.columns]:
            sentences.append(f"Read as text: {listed(text)}.")
        if index := [name for name in self.index if name in self.columns]:
            sentences.append(f"The index is no part of the samples: {listed(index)}.")
        sentences += [join_parts(parts, spell) for parts in self.note_parts]
        return " ".join(sentences)

    __repr__ = summary

    @cached_property
    def _columns_by_folded_name(self) -> dict[str, list[str]]:
        """The columns under each `folded` name."""
        spellings: dict[str, list[str]] = {}
        for name in self.columns:
            spellings.setdefault(folded(name), []).append(name)
        return spellings

    def _to_floats(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_numeric():
            return column if column.dtype == pl.Float64 else column.cast(pl.Float64)
        values = plain_numbers(column, ".")
        if (words := values.is_null() & column.is_not_null()).any():
            problem = "is not a number. Correct it, or leave the column out with "
            raise self.cell_error(column, words, problem, list_option("exclude", column.name))
        return values

    def _unify_spelling(self, column: pl.Series) -> pl.Series:
        """Return the labels, in lower case if the user said to merge them.

        Raise a question at "Pass" or "pass." among "pass", which would be a class by itself.
        """
        answer = "keep" if self.options.get("rules") == 1 else self.options.get("label_case")
        distinct = column.unique()
        if answer == "keep" or fold_labels(distinct).n_unique() == len(distinct):
            return column
        if answer == "merge":  # Not to the commonest spelling, which depends on the other rows.
            column = column.str.to_lowercase()
        commonest = pl.col("label").mode().max().over("folded")
        spellings = pl.DataFrame({"label": column, "folded": fold_labels(column)})
        usual = spellings.select(commonest)["label"]
        if not (odd := column != usual).any():
            return column
        first, other = column.filter(odd)[0], usual.filter(odd)[0]
        how = "in how it is typed. If it is a slip, correct it."
        answers = [Answer(Option("label_case", "keep"), "they are different labels")]
        if first.lower() == other.lower():
            how = "by letter case."
            answers.insert(0, Answer(Option("label_case", "merge"), "they mean the same"))
        problem = f"differs from {reprlib.repr(other)} only {how}"
        raise self.cell_error(column, odd, problem, *answers)

    def _refuse_missing(self, column: pl.Series) -> None:
        if column.has_nulls():
            problem = f"is missing ({counted(column.null_count(), 'cell')} in this column)."
            raise self.cell_error(column, column.is_null(), f"{problem} No row is ever dropped.")


def fold_labels(labels: pl.Series) -> pl.Series:
    """Return the labels without letter case, doubled spaces and closing punctuation.

    Plus and minus signs stay, since A+ and A- are two grades.
    """
    plain = labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    return plain.str.replace(r"(\w)[.,;。]+$", "${1}")


def folded(name: str) -> str:
    """Return ``name`` without what people vary: case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def counted(count: int, thing: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    """Return the first few names, with anything unprintable escaped."""
    shown = (name if name.isprintable() else repr(name) for name in names[:NAMES_SHOWN])
    text = ", ".join(name[:_CHARACTERS_SHOWN] for name in shown)
    more = len(names) - NAMES_SHOWN
    return f"{text} and {more:,} more" if more > 0 else text


def can_be_shown(text: str) -> bool:
    """Return whether a message may hold a file's ``text`` as it is, as the value of an option."""
    return text.isprintable() and len(text) <= _CHARACTERS_SHOWN


def list_option(name: str, text: str) -> Option:
    """Return an option that takes a list, with a file's ``text`` in it if that `can_be_shown`."""
    return Option(name, [text] if can_be_shown(text) else None)
