"""How the command line writes an option that a message mentions."""

import shlex

from riskcert.errors import Job, Option

# The Python keywords whose flags have another name.
_FLAGS = {"groups": "group", "risk": "target_risk", "rng": "seed", "two_sided": "interval"}


def as_flag(mention: Option | Job) -> str:
    """Return an option or a job as it would be typed in a shell."""
    if isinstance(mention, Job):
        return f"`riskcert {mention.command}`"
    name = _FLAGS.get(mention.name, mention.name).replace("_", "-")
    match mention.value:
        case None | True:
            return f"--{name}"
        case False:
            return f"--no-{name}"
        case dict() as named:
            values = [f"{key}={value}" for key, value in named.items()]
        case list() | tuple() as several:
            values = list(map(str, several))
        case single:
            values = [str(single)]
    return " ".join(f"--{name} {shlex.quote(value)}" for value in values)
