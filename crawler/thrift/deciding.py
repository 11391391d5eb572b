"""What to do with the next URL, given what has been learned of its host.

Each URL that comes up is treated in one of three ways:

    fetch       its pattern is new, or pays, or is a chain that is still worth following
    put off     its pattern is in a dry run; it waits behind everything that pays
    pass over   it came up again after that, and both its pattern and its host have been dry for
                long enough

A URL that was put off and comes up before then is fetched as a sample. A sample that pays reopens
its pattern, with all that was put off or passed over.
"""

from typing import NamedTuple

from crawler.model.queued import QueuedUrl
from crawler.thrift.learning import FEWEST_SAMPLES, OF_A_COPY, RUN, WORN_OUT, Learned, pattern_id
from crawler.thrift.scores import TRIAL, Finding, Place

_LATEST = (1 << 43) - 1  # of the ranks
_GOLDEN = 0.6180339887498949
# These say little about the next URL of a pattern: real pages may be thinly spread among them.
_GAPS = (Finding.COPY, Finding.NOTHING_NEW, Finding.MISSING)


class PutOff(NamedTuple):
    """The URL stays queued, at a rank behind all that pays."""

    pattern: int
    rank: int


class PassOver(NamedTuple):
    """The URL is skipped, until its pattern pays again."""

    pattern: int
    reason: str


def decide(learned: Learned, queued: QueuedUrl) -> PutOff | PassOver | None:
    """What to do with a URL that the crawler found by itself. None is to fetch it."""
    if not learned.wary:
        return None
    place = learned.place(queued)
    pattern = place.pattern
    if _follows_chain(learned, place):
        return None
    if queued.rank <= OF_A_COPY:  # it has not been put off yet
        is_doubtful = place.of_a_copy or (place.variant and not pattern.paid)
        if pattern.dry < pattern.trial and not is_doubtful:
            return None
        return _put_off(learned, learned.place(queued, counting=True))
    if _wants_sample(learned, place):
        return None
    return PassOver(pattern_id(place.name), _evidence(learned, place))


def _follows_chain(learned: Learned, place: Place) -> bool:
    """A chain cannot be sampled: its far end is reached by every step, or not at all."""
    pattern = place.pattern
    if not (0 < pattern.wear < WORN_OUT and learned.wear < 2 * WORN_OUT):
        return False
    return pattern.is_chain and not learned.filters_a_chain(place.name)


def _put_off(learned: Learned, place: Place) -> PutOff:
    """Rank a URL so that samples go across the patterns, and across the URLs of each.

    A pattern's k-th URL gets a turn between 0 and k. So its first few all come early, and then
    ever fewer, out to its last. Multiples of the golden ratio fall in with no period that a
    site may have.
    """
    k = learned.note_put_off(place)
    turn = k * (k * _GOLDEN % 1) / max(_samples_owed(learned, place), 3)
    rank = OF_A_COPY + 1 + int(1000 * turn)
    return PutOff(pattern_id(place.name), min(rank, _LATEST))


def _wants_sample(learned: Learned, place: Place) -> bool:
    pattern = place.pattern
    if pattern.is_proven and place.vouched:
        return True
    if learned.dry < learned.run and pattern.dry < learned.run:
        return True
    owed = _samples_owed(learned, place)
    if learned.dry >= 4 * learned.run and not pattern.is_proven:
        owed = min(owed, TRIAL)  # however many patterns a host makes up, it ends
    return pattern.dry < owed


def _samples_owed(learned: Learned, place: Place) -> int:
    """The dry run that a pattern must have had itself, however long the host's has been."""
    pattern = place.pattern
    if pattern.is_proven:
        return learned.run + RUN
    if place.variant or place.of_a_copy:
        return 0
    is_action = place.shared and pattern.last not in _GAPS
    if is_action or place.remote or pattern.last is Finding.OTHER_FORMAT:
        return FEWEST_SAMPLES
    return learned.run if place.vouched and not place.derived else learned.run * 3 // 5


def _evidence(learned: Learned, place: Place) -> str:
    pattern = place.pattern
    if not pattern.dry:
        return f"{place.name}: the last {learned.dry:,} requests to its host brought nothing new"
    on_host = learned.dry + learned.steps
    return (
        f"{place.name}: {pattern.dry:,} in a row of this pattern brought nothing new "
        f"(the last was {pattern.last}), nor did the last {on_host:,} on its host"
    )
