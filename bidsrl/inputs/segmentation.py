"""Each participant's own FreeSurfer segmentation, and the transforms that carry it into the maps' space."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsrl.core.problems import refusal
from bidsrl.inputs.fmriprep import Scan
from bidsrl.inputs.freesurfer import subject_folders
from bidsrl.inputs.images import read_labels, read_volume
from bidsrl.inputs.layout import entities
from bidsrl.regions.masks import millimetres, sample

# FreeSurfer's numbers, left and right.
PAIRED = {
    "Cerebral-Cortex": (3, 42),
    "Cerebellum-Cortex": (8, 47),
    "Thalamus": (10, 49),
    "Caudate": (11, 50),
    "Putamen": (12, 51),
    "Pallidum": (13, 52),
    "Hippocampus": (17, 53),
    "Amygdala": (18, 54),
    "Accumbens-area": (26, 58),
    "VentralDC": (28, 60),
}
STRUCTURES = {16: "Brain-Stem"} | {
    label: f"{side}-{name}"
    for name, labels in PAIRED.items()
    for side, label in zip(("Left", "Right"), labels, strict=True)
}


@dataclass(frozen=True)
class Segmentation:
    image: Path
    transforms: tuple[Path, ...] = ()  # in the order that takes a point of the maps to the image


def find_segmentation(scan: Scan, derivatives: Path, freesurfer: Path | None) -> Segmentation | None:
    """fMRIPrep's copy in the maps' space, or else its copy in the anatomical space, or else FreeSurfer's own."""
    resampled = scan.mask.with_name(scan.mask.name.replace("desc-brain_mask", "desc-aseg_dseg"))
    if resampled != scan.mask and resampled.exists():
        return Segmentation(resampled)
    participant, session = scan.run.participant, scan.run.session

    def anatomical(pattern: str) -> list[Path]:
        """The scan's own session's, if there is one; else the only one."""
        files = [
            file for folder in ("anat", "ses-*/anat") for file in derivatives.glob(f"{participant}/{folder}/{pattern}")
        ]
        files = [file for file in files if "space" not in entities(file.name) and file.exists()]
        files = [file for file in files if entities(file.name).get("ses") == session] or files
        return files if len(files) == 1 else []

    warp = [] if scan.space == "T1w" else anatomical(f"*_from-T1w_to-{scan.space}[_+]*mode-image_xfm.h5")
    if not warp and scan.space != "T1w":
        return None

    def beside_warp(pattern: str) -> list[Path]:
        """Each session's anatomical image has a space of its own."""
        return [file for file in anatomical(pattern) if all(one.parent == file.parent for one in warp)]

    for image in beside_warp("*_desc-aseg_dseg.nii*"):
        return Segmentation(image, tuple(warp))
    if freesurfer and (affines := beside_warp("*_from-fsnative_to-T1w_mode-image_xfm.txt")):
        (affine,) = affines
        folders = subject_folders(freesurfer, participant, {entities(affine.name).get("ses")}, "mri/aseg.mgz")
        if len(folders) == 1:
            return Segmentation(folders[0] / "mri/aseg.mgz", (*warp, affine))
    return None


def carry(segmentation: Segmentation, brain_mask: Path) -> np.ndarray:
    """The labels on a brain mask's grid, outside the mask too, so that a region's coverage shows what it loses."""
    brain, grid = read_volume(brain_mask)
    points = millimetres(np.arange(brain.size), grid)
    for file in segmentation.transforms:
        points = _transform(points, file)
    carried = sample(*read_labels(segmentation.image), points).astype(np.int32).reshape(grid.shape)
    if not carried[brain > 0].any():
        remedy = "Check that it and its transforms are of this participant."
        raise refusal("None of its labels falls inside the brain mask.", remedy, segmentation.image)
    return carried


def _transform(points: np.ndarray, file: Path) -> np.ndarray:
    """A file named from-A_to-B resamples images from A to B, so it takes points from B to A."""
    from nitransforms import linear, manip
    from nitransforms.base import TransformError
    from nitransforms.io.base import TransformIOError

    try:
        if file.suffix == ".h5":
            return manip.TransformChain.from_filename(file, fmt="h5").map(points)
        return linear.load(file, fmt="itk").map(points)
    except (OSError, ValueError, KeyError, IndexError, TransformError, TransformIOError) as error:
        raise refusal(f"The transform cannot be read: {error}.", "Copy it again.", file) from None
