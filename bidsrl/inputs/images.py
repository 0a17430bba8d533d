"""Read NIfTI images: headers, small images whole, and long ones a volume at a time."""

import math
import zlib
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from bidsrl.core.grid import Grid
from bidsrl.core.problems import Exit, InputError, refusal

MOST_VOXELS, MOST_VOLUMES, LONGEST_HEADER = 512**3, 100_000, 2**24
BEST_DEFLATION = 1032  # no gzip stream inflates to more times its size
VOXELS_PER_READ = 2**21


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        remedy = "Check the path; in a DataLad dataset, get its content."
        raise refusal("There is no such file.", remedy, file, code=Exit.MISSING_INPUT) from None
    except (
        OSError,
        EOFError,
        ValueError,
        OverflowError,
        ImageFileError,
        HeaderDataError,
        isal_zlib.error,
        zlib.error,
    ) as error:  # type: ignore[misc]
        raise refusal(f"The image is damaged: {error}.", "Copy or make it again.", file) from None


def open_image(file: Path) -> nibabel.Nifti1Image:
    """Reads only the header."""
    with _reading(file):
        _check_offset(file)
        image = nibabel.load(file)
    if not isinstance(image, nibabel.Nifti1Image) or not 3 <= image.ndim <= 4:
        raise refusal("It is not a NIfTI image of 3 or 4 dimensions.", "Convert it to one.", file)
    _check_size(image.shape[:3], file)
    if not 0 < (count := (*image.shape, 1)[3]) <= MOST_VOLUMES:
        raise refusal(f"It has {count:,} volumes; the limit is {MOST_VOLUMES:,}.", "Check its header.", file)
    if image.get_data_dtype().kind not in "iuf":
        raise refusal(f"Its values are of the type {image.get_data_dtype()}.", "Give real numbers.", file)
    if not np.isfinite(image.affine).all() or not np.linalg.det(image.affine):
        raise refusal("Its header does not place its voxels in space.", "Make it again.", file)
    promised = math.prod(map(int, image.shape)) * image.get_data_dtype().itemsize
    if promised > file.stat().st_size * (BEST_DEFLATION if file.suffix == ".gz" else 1):
        raise refusal("The image is damaged: it is too short for what its header says.", "Copy or make it again.", file)
    return image


def _check_offset(file: Path) -> None:
    """nibabel reads whatever lies between the header and the data into memory."""
    with _open(file) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti2Header, nibabel.Nifti1Header):
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            if not header["vox_offset"] <= LONGEST_HEADER:
                raise refusal("Its header is said to be over 16 MB long.", "Make it again.", file)
            return


def _open(file: Path) -> Any:
    return igzip.open(file, "rb") if file.suffix == ".gz" else file.open("rb")


def _check_size(shape: tuple[int, ...], file: Path) -> None:
    if not 0 < np.prod(shape, dtype=float) <= MOST_VOXELS:
        raise refusal(f"Its volumes are {shape}; the limit is 512³ voxels.", "Check its header.", file)


def volumes(file: Path) -> Generator[np.ndarray]:
    """Each volume in turn. A second thread inflates the next ones meanwhile."""
    stored: Any = open_image(file).dataobj
    shape, count = stored.shape[:3], (*stored.shape, 1)[3]
    per_read = max(1, VOXELS_PER_READ // np.prod(shape))
    with _reading(file), _open(file) as stream, ThreadPoolExecutor(1) as reader:

        def read(first: int) -> np.ndarray:
            chunk = np.empty((min(per_read, count - first), *shape[::-1]), stored.dtype)
            if stream.readinto(chunk.reshape(-1).view(np.uint8)) < chunk.nbytes:
                raise EOFError("it ends before its last volume")
            return chunk

        stream.seek(stored.offset)
        coming = reader.submit(read, 0)
        for following in range(per_read, count + per_read, per_read):
            chunk = coming.result()
            if following < count:
                coming = reader.submit(read, following)
            for volume in chunk:
                if (stored.slope, stored.inter) != (1, 0):
                    volume = volume.astype(np.float32) * np.float32(stored.slope) + np.float32(stored.inter)
                yield volume.T
        stream.read(1)  # gzip checks its checksum only at the end


def read_volume(file: Path) -> tuple[np.ndarray, Grid]:
    image = open_image(file)
    if image.shape[3:] not in ((), (1,)):
        raise refusal(f"It has {image.shape[3]} volumes.", "Give an image of one volume.", file)
    (volume,) = volumes(file)
    return volume, Grid.of(image)


def read_labels(file: Path) -> tuple[np.ndarray, Grid]:
    """An image of whole numbers: NIfTI, or FreeSurfer's own format."""
    if file.suffix == ".mgz":
        with _reading(file):
            image: Any = nibabel.load(file)
            _check_size(image.shape, file)
            volume, grid = np.asarray(image.dataobj), Grid.of(image)
    else:
        volume, grid = read_volume(file)
    if volume.dtype.kind == "f":
        volume = np.nan_to_num(volume)
        if np.abs(volume - volume.round()).max() > 1e-3:
            raise refusal("Its values are not whole numbers.", "Give an image of labels.", file)
    return volume.round().astype(np.int32), grid
