"""Does time grow no faster than the participants, and a participant's job stay the same size?

    python benchmarks/scaling.py [SMALL] [LARGE]

Simulates 68 and 680 participants with 10 mm voxels, and runs both levels with a `map` fit and 100 permutations.
A first job fits the model. A second, for one participant, is what each task of a job array does.
"""

import sys
import tempfile
from pathlib import Path

# Nothing heavy is imported here, because Linux counts a parent's peak memory towards its children's.
from measure import measure

STUDY = """
[model]
name = "rw"
method = "map"
compare = []
[glm.main]
modulators = { outcome = ["prediction_error"] }
[group]
effects = ["caps"]
covariates = ["age"]
permutations = 100
[regions]
amygdala = { mask = "amygdala_right.nii.gz" }
[regressions]
symptoms = "caps ~ amygdala_main_prediction_error_loss + age"
"""


def run_study(root, participants):
    measure("-m", "bids_app", "simulate", root, "--participants", participants, "--voxel-size", 10)
    (root / "code/bidsrl.toml").write_text(STUDY)
    first, second = sorted(folder.name for folder in root.glob("sub-*"))[:2]
    app = "-m", "bids_app", root, root / "derivatives/bidsrl"
    fit = measure(*app, "participant", "--participant-label", first)
    one = measure(*app, "participant", "--participant-label", second)
    rest, group = measure(*app, "participant"), measure(*app, "group")
    return {
        "fit and first participant, s": fit.seconds,
        "one-participant job, s": one.seconds,
        "one-participant job, peak MB": one.megabytes,
        "participant level, s per participant": rest.seconds / (participants - 2),
        "group level, s per participant": group.seconds / participants,
        "group level, peak MB": group.megabytes,
        "all, s per participant": sum(step.seconds for step in (fit, one, rest, group)) / participants,
    }


def compare(small=68, large=680):
    with tempfile.TemporaryDirectory() as folder:
        few, many = run_study(Path(folder, "small"), small), run_study(Path(folder, "large"), large)
    print(f"{'participants':38}{small:>10}{large:>10}{large / small:>9.2f}×")
    for name in few:
        print(f"{name:38}{few[name]:>10.3f}{many[name]:>10.3f}{many[name] / few[name]:>9.2f}×")


if __name__ == "__main__":
    compare(*map(int, sys.argv[1:]))
