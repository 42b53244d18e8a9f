"""Python's iterators over generators, as generator functions in the kernel language."""

from collections.abc import Callable, Iterable, Iterator

_Row = tuple[object, ...]


def each(items: Iterable[object]) -> Iterator[object]:
    yield from items


def enumerated(items: Iterable[object], place: int) -> Iterator[_Row]:
    for item in items:
        yield place, item
        place += 1


def mapped(function: Callable[..., object], rows: Iterable[_Row]) -> Iterator[object]:
    for row in rows:
        yield function(*row)


def filtered(function: Callable[[object], object] | None, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if item if function is None else function(item):
            yield item


def zipped(
    has_left: Callable[[int], bool],
    left_at: Callable[[int], _Row],
    items: Iterable[object],
    has_right: Callable[[int], bool],
    right_at: Callable[[int], _Row],
) -> Iterator[_Row]:
    """One generator between sequences. As in Python, it does not advance once those to its left have ended."""
    place = 0
    if has_left(place):
        left = left_at(place)
        for item in items:
            if not has_right(place):
                return
            yield (*left, item, *right_at(place))
            place += 1
            if not has_left(place):
                return
            left = left_at(place)


def product(*sequences: Iterable[object]) -> Iterator[_Row]:
    if not sequences:
        yield ()
        return
    for first in sequences[0]:
        for rest in product(*sequences[1:]):
            yield (first, *rest)


def is_in_range(x: float, start: int, stop: int, step: int) -> bool:
    is_between = (start <= x) & (x < stop) if step > 0 else (stop < x) & (x <= start)
    return bool(is_between and x == int(x) and int(x) % step == start % step)
