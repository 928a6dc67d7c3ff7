"""Whether an event's words say what its id, its class and its tolerance say."""

import math
import re

from riskcert.certificate import Certificate
from riskcert.formats.migrations import OWN_WORDS
from riskcert.learn.subgroups import name_subgroup

# How releases 0.1 and 0.2 worded the events of commands, regions and saved models.
_FIRST_RELEASES = ("0.1.", "0.2.")
_NEW = "(a new sample|some row of a new group)"
_VIOLATES = "a new (group holds a scenario that|scenario) violates this design"
_BEYOND = r" by more than \S+"
_FIRST_WORDINGS = {
    "violates-design": f"{_VIOLATES}({_BEYOND})?",
    "violates-named-constraints": f"{_VIOLATES}'s constraints .+",
    "outside-region": "a new (sample falls|row falls|group has a row) outside this "
    "(box|ball|ellipsoid)",
    "misclassified": f"{_NEW} is misclassified|this classifier gets {_NEW} wrong",
    "class-misclassified": "a new sample of class .+ is misclassified",
    "false-alarm": "a new sample of another class is labelled .+"
    f"|this detector raises a false alarm on {_NEW}",
    "wrongly-flagged": "a new sample that is labelled .+ is of another class",
    "beyond-tolerance": f"(the prediction for {_NEW} is off|this regressor misses {_NEW}){_BEYOND}",
    "outside-interval": f"{_NEW} falls outside its predicted interval",
    "mean-loss": r"the .+ of a new sample, capped at \S+,",
    "mean-group-loss": r"the .+, capped at \S+ and averaged over the rows of a new group,",
}
# A tolerance is printed to six digits.
_PRINTED_WITHIN = 1e-5


def misstates_event(claim: Certificate) -> bool:
    """Return whether no release would have worded the event of ``claim`` as it stands."""
    if claim.event_id == OWN_WORDS:
        return True
    if "class" in claim.settings and repr(claim.settings["class"]) not in claim.event:
        return True
    if "subgroup" in claim.settings:
        if f" is {name_subgroup(claim.settings['subgroup'])}" not in claim.event:
            return True
    elif claim.event.startswith("where "):
        return True
    if claim.unit == "group" and "group" not in claim.event:
        return True
    stated = re.search(r" by more than (\d+(\.\d+)?(e[-+]?\d+)?)$", claim.event)
    if stated and not math.isclose(float(stated[1]), claim.tolerance or 0, rel_tol=_PRINTED_WITHIN):
        return True
    if not claim.release.startswith(_FIRST_RELEASES):
        return False
    pattern = _FIRST_WORDINGS.get(claim.event_id)
    return pattern is None or not re.fullmatch(pattern, claim.event, re.DOTALL)
