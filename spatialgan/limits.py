"""Sizes past which input is refused before anything is allocated."""

from spatialgan.errors import DataError, SpatialGanError

CELLS = 4_000_000_000
COVARIATES = 64
TARGET_BANDS = 32
BANDS = 4096
CLASSES = 256
CHANNELS = 1024
CLASS_CODE = 2**24  # codes travel as float32, which is exact up to here
SOURCE_PIXELS_PER_CELL = 4096**2
SCENES = 1_000_000
STACK_VALUES = 10**12
FOLDER_FILES = 200_000
STACK_FILES = 2_000  # files that each hold a time or sample dimension; all are opened at the start
COMPRESSED_ARRAY_BYTES = 2**30
POINTS = 20_000_000
CSV_BYTES = 16 * 2**30
TABLE_BYTES = 2 * 2**30  # GeoJSON, and each part of a zipped shapefile
SETTINGS_BYTES = 2**20
MODEL_BYTES = 2 * 2**30
MODEL_MEMORY_BYTES = 6 * 2**30
MODEL_CALL_SECONDS = 120.0
TILE = 2048
SAMPLES = 1024


def require_within(value: float, limit: float, what: str, error: type[SpatialGanError] = DataError) -> None:
    if value > limit:
        raise error(f"{what} is {value:,.0f}, past the limit of {limit:,.0f}.")
