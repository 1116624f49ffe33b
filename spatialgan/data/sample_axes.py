"""Which dimension of saved samples is which, told by their names where they have any, and by their sizes."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from spatialgan.data.readers.base import Axis
from spatialgan.data.readers.stacks import ORDER


@dataclass(frozen=True)
class Expected:
    sizes: Mapping[Axis, Collection[int]]  # of every axis but the members'
    columns_first: bool = False

    def fits(self, axes: Sequence[Axis], shape: Sequence[int], free: Collection[Axis] = ()) -> bool:
        """An axis that is `free` has coordinates, which are compared instead of its size."""
        sizes = dict(zip(axes, shape, strict=True))
        return all(axis in free or sizes.get(axis, 1) in allowed for axis, allowed in self.sizes.items())

    def plain_readings(self, shape: Sequence[int]) -> Iterator[tuple[Axis, ...]]:
        """Of (member, [scene,] [band,] row, column), likeliest first; then with no members, or with the bands last."""
        maps = [ORDER[:-3:-1]] * self.columns_first + [ORDER[-2:]]
        for bands_last, member, plane in itertools.product((False, True), (("member",), ()), maps):
            for scene, band in itertools.product(((), ("scene",)), ((), ("band",))):
                axes = (*member, *scene, *plane, *band) if bands_last else (*member, *scene, *band, *plane)
                if len(axes) == len(shape) and self.fits(axes, shape):  # type: ignore[arg-type]
                    yield axes  # type: ignore[misc]

    def named_reading(
        self, shape: Sequence[int], named: Sequence[Axis | None], certain: Collection[Axis]
    ) -> list[Axis | None] | None:
        """The reading that agrees with most names. Those that are `certain` must be followed."""
        kept = [at for at, size in enumerate(shape) if size > 1 or named[at] in certain]
        sizes, names = [shape[at] for at in kept], [named[at] for at in kept]
        plain = list(self.plain_readings(sizes))

        def follows(axes: Sequence[Axis]) -> bool:
            firm = {*certain, "row", "column"}
            return all(axis == name for axis, name in zip(axes, names, strict=True) if name in firm)

        readings = [
            axes
            for axes in (*plain, *itertools.permutations(ORDER, len(kept)))
            if follows(axes) and self.fits(axes, sizes, certain)
        ]
        if not readings:
            return None
        best = max(readings, key=lambda axes: sum(axis == name for axis, name in zip(axes, names, strict=True)))
        return [best[kept.index(at)] if at in kept else None for at in range(len(shape))]

    def __str__(self) -> str:
        sizes = [next(iter(self.sizes[axis])) for axis in ORDER[1:]]
        parts = [f"{size} {axis}s" for axis, size in zip(ORDER[1:], sizes, strict=True) if size > 1]
        return f"(members, {', '.join(parts)})"
