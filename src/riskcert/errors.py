"""Every error that riskcert raises.

A message never spells an option itself, since Python calls it ``summary_rows="drop"``, the command
line ``--summary-rows drop``, and the page shows a field. It holds an `Option` in that place, and
each front end words the message with its own `Speller`.
"""

import re
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """An option that a message mentions.

    Attributes:
        name: Its keyword in Python.
        value: The value that is meant, or None for the option as such.
    """

    name: str
    value: object = None


@dataclass(frozen=True)
class Argument(Option):
    """A function's argument. A front end that has no such option leaves its name as it is."""


@dataclass(frozen=True)
class Job:
    """Another kind of run that a message points to.

    Attributes:
        command: Its name on the command line, such as ``periods``.
        function: Its full name in Python.
    """

    command: str
    function: str


Part = str | Option | Job
Speller = Callable[[Option | Job], str]


def in_python(mention: Option | Job) -> str:
    """Return an option as a keyword, or a job as a function's name."""
    if isinstance(mention, Job):
        return mention.function
    if isinstance(mention, Argument):
        return mention.name
    return f"{mention.name}=" if mention.value is None else f"{mention.name}={mention.value!r}"


def in_words(mention: Option | Job) -> str:
    """Return an option or a job for a text that is kept, and that any front end may show."""
    if isinstance(mention, Job):
        return f"riskcert {mention.command}"
    if isinstance(mention, Argument):
        return mention.name
    name = f"the option {mention.name!r}"
    return name if mention.value is None else f"{name} set to {mention.value!r}"


def find_mentions(text: str) -> list[Part]:
    """Return the parts of a text of ours, in which each word in backticks is an `Option`."""
    pieces = re.split(r"`(\w+)`", text)
    return [Option(piece) if number % 2 else piece for number, piece in enumerate(pieces)]


def join_parts(parts: Iterable[Part], spell: Speller = in_python) -> str:
    """Return a message as one text, with the options and jobs in it written by ``spell``."""
    return "".join(spell(part) if isinstance(part, Option | Job) else str(part) for part in parts)


class RiskcertError(Exception):
    """Base of every error that riskcert raises. Its arguments are the parts of its message."""

    @property
    def parts(self) -> tuple[Part, ...]:
        """The whole message. An error that quotes another passes these on, not its text."""
        return self.args

    @property
    def option(self) -> str | None:
        """The keyword of the first option that it mentions, beside which a form shows it."""
        return next((part.name for part in self.parts if isinstance(part, Option)), None)

    def __str__(self) -> str:
        return join_parts(self.parts)


class InputError(RiskcertError, ValueError):
    """An argument or a sample is not of an allowed kind."""


class TargetError(InputError):
    """These samples cannot earn the target risk.

    Attributes:
        needed: How many samples it takes at least, if there were fewer.
        had: How many of those there were, about.
    """

    def __init__(self, *parts: Part, needed: int | None = None, had: float = 0) -> None:
        super().__init__(*parts)
        self.needed, self.had = needed, had


class UnsoundError(RiskcertError, ValueError):
    """No theorem covers this set-up, so a certificate could be false."""


class FileError(RiskcertError, ValueError):
    """A file is missing, damaged, ambiguous, too large or in the way."""


class DamagedFileError(FileError):
    """A file of ours cannot be rebuilt into what it should hold.

    Attributes:
        reason: What is wrong with it, as a clause.
    """

    def __init__(self, *parts: Part, reason: str = "") -> None:
        super().__init__(*parts)
        self.reason = reason


@dataclass(frozen=True)
class Place:
    """Where something stands in a program.

    Attributes:
        key: The entry of the program, such as ``constraints``, ``minimise`` or ``A_d[0][1]``.
        text: The one constraint, objective or cell, as the user wrote it.
        position: The character of ``text``, from 0, or None if the text as a whole is meant.
    """

    key: str
    text: str
    position: int | None = None


class ProgramError(InputError, FileError):
    """A constraint, the objective or a cell of a program cannot be used.

    Attributes:
        place: Where the fault is, so that an editor can mark it.
    """

    def __init__(self, *parts: Part, place: Place | None = None) -> None:
        super().__init__(*parts)
        self.place = place


class SolverError(RiskcertError, RuntimeError):
    """A program is infeasible or unbounded, or was not solved accurately."""


class LearnerError(RiskcertError, RuntimeError):
    """The user's ``fit`` or ``score`` raised, or returned something unusable."""


class BudgetError(RiskcertError, RuntimeError):
    """A private draw would spend more than the ledger has left."""


@dataclass(frozen=True)
class Answer:
    """One way to settle a `Question`.

    Attributes:
        use: The option to give, or the job to run instead.
        when: The case in which that is right, as a clause: "they are totals".
    """

    use: Option | Job
    when: str


class Question(RiskcertError, ValueError):
    """Only the user knows something that could change the result.

    Its arguments are the parts of a message that says what was seen, and then each `Answer`. It is
    raised as one of its three subclasses, so that a program can also catch it by its subject.

    Examples:
        >>> question = FileQuestion(
        ...     "Line 9 looks like a total.",
        ...     Answer(Option("summary_rows", "drop"), "it is one"),
        ...     Answer(Option("summary_rows", "keep"), "it is a sample"),
        ... )
        >>> question.option, question.choices
        ('summary_rows', ('drop', 'keep'))
        >>> print(question)
        Line 9 looks like a total.
        - If it is one, use summary_rows='drop'
        - If it is a sample, use summary_rows='keep'
    """

    @property
    def seen(self) -> tuple[Part, ...]:
        """The message without its answers."""
        return tuple(part for part in self.args if not isinstance(part, Answer))

    @property
    def answers(self) -> tuple[Answer, ...]:
        """Every way to go on."""
        return tuple(part for part in self.args if isinstance(part, Answer))

    @property
    def option(self) -> str | None:
        """The keyword of the first option among the answers."""
        return next((option.name for option in self._options), None)

    @property
    def choices(self) -> tuple[object, ...]:
        """The values that are offered for `option`. None are, if any value may be right."""
        offered = (option.value for option in self._options if option.name == self.option)
        return tuple(value for value in offered if value is not None)

    @property
    def parts(self) -> tuple[Part, ...]:
        """What was seen, and then a line for each answer."""
        parts = list(self.seen)
        for answer in self.answers:
            # No full stop follows, since it could be taken for part of the value.
            parts += [f"\n- If {answer.when}, use ", answer.use]
        return tuple(parts)

    @property
    def _options(self) -> list[Option]:
        return [answer.use for answer in self.answers if isinstance(answer.use, Option)]


class FileQuestion(Question, FileError):
    """A file can be read in more than one way."""


class InputQuestion(Question, InputError):
    """The arguments do not say what to certify."""


class SamplingQuestion(Question, UnsoundError):
    """Whether a certificate would be true depends on how the rows were collected."""


def bad_argument(name: str, allowed: str, got: object) -> InputError:
    """Return the error that gives the argument, what is allowed and what came."""
    subject = Argument(name) if name.isidentifier() else name
    return InputError(subject, f" must be {allowed}; got {reprlib.repr(got)}.")
