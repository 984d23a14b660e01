"""Kinds of incident, in the groups that share a threshold. CLIP's margins differ too much between them for just one."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

# A bar is the margin that scores 0.5 at the usual bias. Each is what `benchmarks.detection` derives, rounded up.
USUAL_BIAS = 0.027
OWN_BAR = 0.02  # For a concern, or a kind from the user's own bank.


@dataclass(frozen=True)
class Group:
    name: str
    kinds: frozenset[str]
    bar: float = OWN_BAR
    lasting: bool = True  # It may fill the picture or lie still, so whole pictures are read for it too.
    concern: bool = False


def _group(name: str, kinds: str, bar: float, lasting: bool = False) -> Group:
    return Group(name, frozenset(kinds.split(", ")), bar, lasting)


BUILT_IN = (
    _group("violence", "fighting, assault, abuse, arrest, riot", 0.025),
    _group("crime", "robbery, shooting, burglary, shoplifting, stealing, vandalism, intrusion", 0.017),
    _group("road accident", "road accident", 0.0135),
    _group("fall", "fall", 0.019, lasting=True),
    _group("fire", "arson, explosion", 0.012, lasting=True),
    _group("flooding", "flooding", 0.022, lasting=True),
    _group("workplace accident", "workplace accident", 0.02, lasting=True),
    _group("panic", "panic", 0.02),
    _group("vehicle on a footpath", "vehicle on a footpath", 0.015),
)


def without(kinds: Iterable[str], leave_out: Collection[str]) -> set[str]:
    """`leave_out` names kinds, or groups of them."""
    return set(kinds).difference(leave_out, *(group.kinds for group in BUILT_IN if group.name in leave_out))


def grouped(kinds: set[str]) -> list[Group]:
    """A kind that no built-in group has is a group of its own."""
    known = [Group(each.name, each.kinds & kinds, each.bar, each.lasting) for each in BUILT_IN if each.kinds & kinds]
    return known + [Group(kind, frozenset([kind])) for kind in sorted(kinds.difference(*(x.kinds for x in BUILT_IN)))]
