"""From a filled form to the orders of its runs. Runs that are declared at once share beta."""

import os
from datetime import UTC, datetime
from decimal import ROUND_DOWN, Context, Decimal
from pathlib import PurePosixPath

import msgspec

from riskcert import formats
from riskcert.commands.lines import command_line
from riskcert.fields.shared import DEFAULT_BETA
from riskcert.fields.text import build_from_text
from riskcert.web.jobs import find_fields, find_recipe
from riskcert.web.runs import Order
from riskcert.web.workspace import RESULT_FOLDER, Draft, make_key
from riskcert.workflows.running import Recipe

ANSWERS_FILE = "answers.csv"
_OUTPUT_OF_KIND = {"out folder": RESULT_FOLDER, "out file": ANSWERS_FILE}
_SHARE_DIGITS = Context(prec=6, rounding=ROUND_DOWN)


def build_recipe(draft: Draft) -> Recipe:
    """Return the recipe of ``draft``, or raise the error that says which field is wrong."""
    return build_from_text(find_recipe(draft.command or ""), _gather_texts(draft))


def find_beta(draft: Draft) -> float:
    """Return the beta that ``draft`` asks for."""
    return getattr(build_recipe(draft), "beta", None) or DEFAULT_BETA


def make_orders(drafts: list[Draft]) -> dict[str, Order]:
    """Return the order of each run, by key. Equal commands get equal keys, so none runs twice."""
    distinct = {make_key([command_line(build_recipe(d)), d.files, d.occasion]): d for d in drafts}
    keys = [make_key([formats.RELEASE, sorted(distinct), each]) for each in distinct]
    drafts = list(distinct.values())
    started, orders = datetime.now(UTC), {}
    # By the union bound, all claims hold but with the sum of their betas.
    shares = [_SHARE_DIGITS.divide(Decimal(str(find_beta(each))), len(drafts)) for each in drafts]
    for key, draft, share in zip(keys, drafts, shares, strict=True):
        beta = {"beta": [str(share)]} if len(drafts) > 1 else {}
        shared = msgspec.structs.replace(draft, typed=draft.typed | beta)
        orders[key] = Order(
            draft=make_key(draft),
            command=draft.command or "",
            typed=_gather_texts(shared),
            files=draft.files,
            line=command_line(build_recipe(shared)),
            started=started,
            family=keys if beta else [],
            joint_beta=float(sum(shares)),
        )
    return orders


def _gather_texts(draft: Draft) -> dict[str, list[str]]:
    """Return what a user would type in a folder with the inputs. No path comes from a form."""
    texts, taken = {}, set(_OUTPUT_OF_KIND.values())
    for name, field in find_fields(draft.command or "").items():
        if not field.is_local:
            texts[name] = draft.typed.get(name, [])
        elif name == "out":
            texts[name] = [_OUTPUT_OF_KIND[field.kind]]
        elif name in draft.files:
            file = PurePosixPath(draft.files[name]).name
            if field.kind != "result" and os.path.normcase(file) in taken:
                file = f"{name}-{file}"
            taken.add(os.path.normcase(file))
            texts[name] = [file]
    return texts
