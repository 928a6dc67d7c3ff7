"""The steps from each saved version to the next. A released step never changes."""

import re
from base64 import b64encode
from typing import Any

Content = dict[str, Any]

# The id of a clause that came from the user, and so means only what it says.
OWN_WORDS = "own-words"

# Version 1 of a model named riskcert's types by where they were defined.
TYPE_IDS_1 = {
    "riskcert.audit.models.encoder.Encoder": "encoder",
    "riskcert.svm.classifier.SVC": "svc",
    "riskcert.svm.kernels.Kernel": "kernel",
    "riskcert.svm.regressor.SVR": "svr",
}

_KINDS_1 = {
    "scenario": "scenario-(support|picks)",
    "region": "smallest (box|ball|ellipsoid)",
    "learner": "Pick-to-Learn|hold-out",
    "support-vectors": "support vector (classification|regression|data description)",
}
_NEW = "(a new sample|some row of a new group)"
_EVENTS_1 = {
    "violates-design": "a new (group holds a scenario that|scenario) violates this design",
    "outside-region": "a new (sample falls|row falls|group has a row) outside this "
    "(box|ball|ellipsoid)",
    "model-fails": f"the model fails on {_NEW}",
    "misclassified": f"{_NEW} is misclassified|this classifier gets {_NEW} wrong",
    "class-misclassified": "a new sample of class .+ is misclassified",
    "beyond-tolerance": rf"(the prediction for {_NEW} is off|this regressor misses {_NEW}) by more "
    r"than \S+",
    "false-alarm": f"this detector raises a false alarm on {_NEW}",
    "changes-compression": "a new sample changes the compression",
}
_ASSUMPTIONS_1 = {
    "independence": "The (sample|group)s are independent draws from one distribution.*",
    "vouched-independent": "The user vouches that rows that repeat exactly.*",
    "fixed-model": "The model and its settings were fixed without.*",
    "no-atoms": "For the lower bound: .*",
    "blind-solver": "The solver and the residuals use no counted scenario.*",
    "blind-learner": "fit and score know of the counted samples only.*",
    "blind-estimator": "The estimator, its settings and the columns were chosen.*"
    "|No setting, and no step in front of this estimator.*",
    "frozen-parts": "The frozen parts of the (estimator|preprocessor).*",
    "independent-pretraining": "The pre-training samples, given apart.*",
    "fresh-data": "These samples had no part in training.*",
    "fixed-kernel": "The kernel was fixed without the counted rows.*",
    "blind-pilot": "The pilot rows were chosen without regard.*",
    "preference": "The user's assumption: the compression .*",
    "fixed-compression": "The compression was fixed before.*",
}


def unchanged(content: Content) -> Content:
    """Return ``content``: the new version differs outside it, or only in what it may add."""
    return content


def certificate_with_ids(content: Content) -> Content:
    """Add the stable ids that version 1 left to be read from its wording."""
    return {
        **content,
        "release": "0.1.0",
        "kind": _id_of(content["method"], _KINDS_1, "compression"),
        "event_id": _id_of(content["event"], _EVENTS_1),
        "assumption_ids": [_id_of(text, _ASSUMPTIONS_1) for text in content["assumptions"]],
        "parts": [certificate_with_ids(part) for part in content["parts"]],
    }


def _id_of(text: str, patterns: dict[str, str], otherwise: str = OWN_WORDS) -> str:
    return next((key for key in patterns if re.fullmatch(patterns[key], text)), otherwise)


def recipe_with_reading_rules(content: dict[str, Any]) -> dict[str, Any]:
    """Have the table read by the rules under which the recipe first ran."""
    return {**content, "reading": {**content["reading"], "rules": 1}}


def monitor_with_history(content: Content) -> Content:
    """Start an empty list of batches. Version 1 kept only the sketch ``seen``."""
    empty = dict.fromkeys(("lengths", "digests", "recent", "ids", "groups"), "")
    empty["whole"] = b64encode(bytes(16)).decode()
    return {**content, **empty, "values": {**empty, "seen": ""}}


def rule_with_line_breaks(content: dict[str, Any]) -> dict[str, Any]:
    """State that a quoted cell may span lines, where a rule left that open."""
    if (reading := content.get("reading")) is None or reading.get("line_breaks") is not None:
        return content
    return {**content, "reading": {**reading, "line_breaks": True}}
