"""The families of rules by name, and the default among them."""

from riskcert.bounds import check_count
from riskcert.errors import InputError, bad_argument
from riskcert.private.domain import Domain
from riskcert.private.families import Family, IntervalRules, OneTestRules, Trees, TwoTermRules

_BINS = (32, 16, 8)  # Tried in turn, until a family is quick to count.
_MOST_BINS = 256  # A cell's level takes one byte.
_QUICK_WORK = 5e7  # So many error counts take about a second.
_MOST_WORK = 2e8  # So many take about 2 GB.

# The richest comes first.
_FAMILIES: dict[str, type[Family]] = {
    "trees": Trees,
    "two-terms": TwoTermRules,
    "intervals": IntervalRules,
    "thresholds": OneTestRules,
}
SINGLE = ("single", *_FAMILIES)


def check_bins(bins: int | None) -> int | None:
    """Return a number of bins that a byte can count, if one is given."""
    if bins is not None and check_count("bins", bins, 2) > _MOST_BINS:
        raise bad_argument("bins", f"at most {_MOST_BINS}", bins)
    return None if bins is None else int(bins)


def coarsen_trees(domain: Domain) -> Trees | None:
    """Return depth-2 trees on as many of the domain's thresholds as are quick to count."""
    families = (Trees(domain.coarsen(step)) for step in (1, 2, 4))
    return next((family for family in families if family.work <= _QUICK_WORK), None)


def family_for(domain: Domain, rules: str, bins: int | None) -> Family:
    """Return the richest allowed family that is quick to count, judged from ``domain`` alone."""
    domains = [domain.cut_ranges(count) for count in (_BINS if bins is None else [int(bins)])]
    kinds = _FAMILIES.values() if rules == "single" else [_FAMILIES[rules]]
    for family in (kind(binned) for kind in kinds for binned in domains):
        if family.work <= _QUICK_WORK:
            return family
    if family.work > _MOST_WORK:
        raise InputError(
            f"{family.size:,} {family.words} are too many to count. Declare fewer columns, "
            "categories or classes, or ask for fewer bins or simpler rules."
        )
    return family
