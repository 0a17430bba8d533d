"""Time and peak memory of the whole `group` command, with its default 10,000 permutations of each map.

    python benchmarks/group.py [PARTICIPANTS] [VOXEL_SIZE]

Four contrasts are each tested for their mean and for a symptom, beside three covariates. Everyone has one short run
of the same noise with events of their own, which keeps the participant level brief. It is then run again with
nothing to do, and with another regression.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from first_level import write_study
from measure import measure

STUDY = """[group]
effects = ["caps"]
covariates = ["age", "bdi", "combat"]
[regions]
amygdala = { centre = [24, -4, -18], radius = 8 }
[regressions]
symptoms = "caps ~ amygdala_main_prediction_error + age"
"""


def time_group(participants=68, size=2):
    with tempfile.TemporaryDirectory() as folder:
        write_study(root := Path(folder), runs=1, volumes=80, size=size, ending=".nii", people=participants)
        names = [f"sub-{number}" for number in range(1, participants + 1)]
        for file in list(root.glob("derivatives/fmriprep/sub-1/func/*")):
            for name in names[1:]:
                (func := root / "derivatives/fmriprep" / name / "func").mkdir(parents=True, exist_ok=True)
                (func / file.name.replace("sub-1", name)).hardlink_to(file)
        scores = np.random.default_rng(0).normal(size=(participants, 4))
        table = pd.DataFrame(scores, pd.Index(names, name="participant_id"), ["caps", "age", "bdi", "combat"])
        table.to_csv(root / "participants.tsv", sep="\t")
        command = "-m", "bids_app", root, root / "out", "--study", root / "study.toml"
        for name, level, study in (
            ("participant", "participant", STUDY),
            ("group", "group", STUDY),
            ("participant, nothing to do", "participant", STUDY),
            ("group, nothing to do", "group", STUDY),
            ("group, another regression", "group", STUDY.replace("+ age", "+ bdi")),
        ):
            (root / "study.toml").write_text(study)
            result = measure(*command, level)
            print(f"{name}: {result.seconds:.1f} s, {result.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    time_group(*map(int, sys.argv[1:]))
