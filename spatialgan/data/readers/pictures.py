"""PNG and JPEG pictures with no coordinates, decoded by Pillow, as training code does it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from spatialgan.data.grid import Grid
from spatialgan.data.readers.base import About, Raster, Wanted, as_cells
from spatialgan.errors import DataError, first_line

SUFFIXES = (".png", ".jpg", ".jpeg")
COLOUR_BANDS = ("red", "green", "blue")
ONE_GREY_BAND = ("1", "L", "I", "I;16", "F")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path, formats=["PNG", "JPEG"]) as image:
                yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        cause = first_line(error).replace(str(path), path.name)
        raise DataError(f"{path.name} cannot be read as a PNG or JPEG picture: {cause}.") from error


def has_deep_colour(path: Path) -> bool:
    """Whether it is a PNG with 16 bits a colour, of which Pillow keeps only 8."""
    with path.open("rb") as file:
        start = file.read(26)
    return start.startswith(b"\x89PNG") and start[24:25] == b"\x10" and start[25:26] != b"\x00"


@dataclass(frozen=True)
class Picture:
    path: Path
    about: About
    in_colour: bool
    band: int | None
    palette: tuple[int, ...] | None  # where its indices are read as codes

    @classmethod
    def open(cls, path: Path, wanted: Wanted, in_colour: bool | None = None) -> "Picture":
        """`in_colour` reads it like the other pictures of its folder, however this one was saved."""
        with _opened(path) as image:
            mode, grid = image.mode, Grid.unlocated(image.height, image.width)
            palette = tuple(image.palette.getdata()[1]) if image.palette and mode == "P" and wanted.as_codes else None
        if in_colour is None:
            in_colour = mode not in (*ONE_GREY_BAND, "LA") and not palette
        names: tuple[str, ...] = COLOUR_BANDS if in_colour else ("band 1",)
        if wanted.band and wanted.band > len(names):
            raise DataError(f"{path.name} has {len(names)} band(s), so there is no band {wanted.band}.")
        names = names[wanted.band - 1 : wanted.band] if wanted.band else names
        dtype = "uint16" if mode.startswith("I") else "uint8"
        about = About(path.name, grid, names, picture=True, classified=bool(palette) and not in_colour, dtype=dtype)
        return cls(path, about, in_colour, wanted.band, None if in_colour else palette)

    def codes_agree(self, other: "Picture") -> bool:
        """Tools that shrink a PNG give each file a palette of its own, so that an index is no longer a class."""
        if self.palette is None or other.palette is None:
            return True
        return all(ours == theirs for ours, theirs in zip(self.palette, other.palette, strict=False))

    def raster(self, scene: int) -> Raster:
        return Raster(self.about.name, self.about.grid, self._stored)

    def _stored(self, rows: slice, columns: slice) -> np.ndarray:
        with _opened(self.path) as image:
            part = image.crop((columns.start, rows.start, columns.stop, rows.stop))
        hidden = np.asarray(part.getchannel("A")) == 0 if part.mode in ("RGBA", "LA") else None
        if self.in_colour:
            pixels = np.moveaxis(np.asarray(part.convert("RGBA"))[..., :3], -1, 0)
        else:
            pixels = np.asarray(part if self.palette or part.mode in ONE_GREY_BAND else part.convert("L"))[None]
        cells = as_cells(pixels[self.band - 1 : self.band] if self.band else pixels)
        if hidden is not None:
            cells[:, hidden] = np.nan
        return cells
