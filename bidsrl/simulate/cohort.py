"""Simulated people: symptoms that depend on the amygdala's volume and activity."""

import numpy as np
import pandas as pd

CLUSTERS = ("reexperiencing", "avoidance", "hyperarousal")
PATIENT_SHARE = 39 / 68
# CAPS points per SD.
FROM_VOLUME, FROM_ACTIVITY, UNEXPLAINED = -9.0, 18.0, 4.0


def draw_cohort(participants: list[str], activity_sign: int, random: np.random.Generator) -> pd.DataFrame:
    """`activity` is the participant's planted response in the right amygdala, in SDs of the population."""
    n = len(participants)
    head, own_size, activity = random.normal(size=(3, n))
    size = 0.4 * head + np.sqrt(1 - 0.4**2) * own_size
    caps = 55 + FROM_VOLUME * size + activity_sign * FROM_ACTIVITY * activity + random.normal(0, UNEXPLAINED, n)
    columns = {
        "group": np.where(caps >= np.quantile(caps, 1 - PATIENT_SHARE), "ptsd", "control"),
        "age": random.integers(22, 56, n),
        "gender": random.permutation(np.where(np.arange(n) % 4 == 1, "female", "male")),
        "caps": caps.clip(0, 136).round(),
        "bdi": (6 + 0.15 * caps + random.normal(0, 6, n)).clip(0, 63).round(),
        "icv": (1.55e6 + 1.3e5 * head).round(),
        "volume_amygdala_left": (1600 + 170 * (0.7 * size + random.normal(0, 0.7, n))).round(1),
        "volume_amygdala_right": (1650 + 170 * size).round(1),
        "activity": activity,
    }
    return pd.DataFrame(columns, pd.Index(participants, name="participant_id"))


def with_details(cohort: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """The symptom clusters, which sum to CAPS, and combat exposure."""
    shares = random.dirichlet([20] * len(CLUSTERS), len(cohort))
    clusters = np.array(
        [random.multinomial(total, own) for total, own in zip(cohort["caps"].astype(int), shares, strict=True)]
    )
    combat = (12 + 0.1 * cohort["caps"] + random.normal(0, 7, len(cohort))).clip(0, 41).round()
    return cohort.assign(**dict(zip(CLUSTERS, clusters.T, strict=True)), combat=combat)


def draw_further(participants: list[str], name: str, random: np.random.Generator) -> pd.DataFrame:
    """Civilians, who have no CAPS. The comparison cohort's depression goes with nothing that was planted."""
    people = draw_cohort(participants, 0, random).drop(columns="caps")
    people["activity"] /= 2  # without PTSD, they differ less in what goes with it
    depressed = name == "comparison"
    bdi = random.normal(28 if depressed else 3, 8 if depressed else 2, len(people)).clip(0, 63).round()
    return people.assign(cohort=name, group="depressed" if depressed else "healthy", bdi=bdi)


def aseg_stats(person: pd.Series) -> str:
    """The lines of FreeSurfer's file that give the amygdala and the head's size."""
    lines = [
        "# Title Segmentation Statistics",
        f"# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, {person['icv']:f}, mm^3",
        "# ColHeaders  Index SegId NVoxels Volume_mm3 StructName",
    ]
    for index, (label, side) in enumerate([(18, "Left"), (54, "Right")], 1):
        volume = person[f"volume_amygdala_{side.lower()}"]
        lines.append(f"{index:3d} {label:3d} {volume:9.0f} {volume:10.1f}  {side}-Amygdala")
    return "\n".join([*lines, ""])
