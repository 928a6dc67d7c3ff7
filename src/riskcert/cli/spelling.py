"""How the command line words the options that a message mentions, for people and programs."""

import shlex
from typing import Any

import click

from riskcert.commands.lines import arguments_for
from riskcert.errors import Answer, Argument, Job, Option, Question, join_parts
from riskcert.fields import Form, field_for

# Under this key, a generated command keeps the class of its recipe in Click's context.
RECIPE = "riskcert.recipe"


def as_flag(mention: Option | Job) -> str:
    """Return an option or a job as it would be typed in a shell."""
    if isinstance(mention, Job):
        return f"`riskcert {mention.command}`"
    if isinstance(mention, Argument):
        recipe = _running_recipe()
        if recipe is None or field_for(recipe, mention.name) is None:
            return mention.name
    return shlex.join(_arguments(mention))


def describe_question(question: Question) -> dict[str, Any]:
    """Return a question as JSON values, with what a program must add or run for each answer."""
    answers = list(map(_describe_answer, question.answers))
    return {"seen": join_parts(question.seen, as_flag), "answers": answers}


def _describe_answer(answer: Answer) -> dict[str, Any]:
    if isinstance(answer.use, Job):
        return {"when": answer.when, "command": answer.use.command}
    arguments, needs_value = _arguments(answer.use), answer.use.value is None
    return {"when": answer.when, "arguments": arguments, "needs_value": needs_value}


def _arguments(option: Option) -> list[str]:
    return arguments_for(option, _running_recipe())


def _running_recipe() -> type[Form] | None:
    context = click.get_current_context(silent=True)
    return None if context is None else context.meta.get(RECIPE)
