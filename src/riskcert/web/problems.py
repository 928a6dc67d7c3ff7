"""An error as a page shows it: beside a field, and with each answer as something to choose."""

from functools import partial

import msgspec

from riskcert.errors import (
    Answer,
    Argument,
    Job,
    Option,
    Place,
    ProgramError,
    Question,
    RiskcertError,
    join_parts,
)
from riskcert.fields import Form, field_for
from riskcert.fields.text import texts_for
from riskcert.web.jobs import OFFERS


class Choice(msgspec.Struct, frozen=True):
    """One answer to a question.

    Attributes:
        when: The case in which it is right.
        use: What to use then, in words.
        name: The field or the command that it names, if the page has that.
        texts: What to type in that field, unless only the user knows.
    """

    when: str
    use: str
    name: str | None = None
    texts: list[str] = []


class Problem(msgspec.Struct, frozen=True):
    """Why a run cannot go on: its message, the field at fault, its answers and its place."""

    message: str
    field: str | None = None
    choices: list[Choice] = []
    place: Place | None = None


def as_label(form: type[Form], mention: Option | Job) -> str:
    """Return an option as its field's label, or a job as its title."""
    if isinstance(mention, Job):
        offer = OFFERS.get(mention.command)
        return f"“{offer.title}”" if offer else f"the command “riskcert {mention.command}”"
    if (field := field_for(form, mention.name)) is None:
        return mention.name if isinstance(mention, Argument) else f"the option “{mention.name}”"
    if mention.value is None or mention.value is True:
        return f"“{field.label}”"
    value = "no" if mention.value is False else ", ".join(texts_for(mention.value, field))
    return f"“{field.label}: {value}”"


def describe_error(error: RiskcertError, form: type[Form]) -> Problem:
    """Return ``error`` in the words of the page for ``form``."""
    spell = partial(as_label, form)
    if isinstance(error, Question):
        choices = [_describe_answer(answer, form) for answer in error.answers]
        return Problem(join_parts(error.seen, spell), choices=choices)
    field = field_for(form, error.option) if error.option else None
    place = error.place if isinstance(error, ProgramError) else None
    return Problem(join_parts(error.parts, spell), field.name if field else None, place=place)


def _describe_answer(answer: Answer, form: type[Form]) -> Choice:
    use, words = answer.use, as_label(form, answer.use)
    if isinstance(use, Job):
        return Choice(answer.when, words, use.command if use.command in OFFERS else None)
    if (field := field_for(form, use.name)) is None or field.is_local:
        return Choice(answer.when, words)
    texts = [] if use.value is None else texts_for(use.value, field)
    return Choice(answer.when, words, field.name, texts)
