"""Write a synthetic BIDS study: events, derivatives, symptom scores, a study file and the planted truth."""

import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from bidsrl import __version__
from bidsrl.core.machine import Progress, silent
from bidsrl.core.names import camel_case
from bidsrl.core.problems import Exit, blaming, refusal
from bidsrl.design.defaults import default_modulators
from bidsrl.fitting.fit import fit
from bidsrl.inputs.layout import find_runs, without_excluded
from bidsrl.inputs.study_file import DEFAULT_STUDY, find_study, read_study
from bidsrl.inputs.trials import Behaviour, read_behaviour
from bidsrl.models.evaluate import evaluate
from bidsrl.models.registry import find_model
from bidsrl.outputs.dataset import BIDS_VERSION
from bidsrl.outputs.writing import write_bytes, write_image, write_json, write_table
from bidsrl.simulate.brain import Brain
from bidsrl.simulate.cohort import CLUSTERS, FROM_VOLUME, draw_cohort, draw_further, with_details
from bidsrl.simulate.derivatives import AMYGDALA, FWHM, SPACE, STRIATUM, Coding, Planted, Scanner
from bidsrl.simulate.tasks import TASKS
from bidsrl.study import Study

TRUTH = "sourcedata/truth"
REGION_RADIUS = 9  # mm
README = f"""A synthetic study, made by `bidsrl simulate`. Its images, volumes, symptom scores and demographics
belong to no real person. {TRUTH} holds what was planted, and {DEFAULT_STUDY} the analysis.
"""


@dataclass(frozen=True)
class Simulation:
    root: Path
    participants: int | None = None  # by default, as many as the paper or the dataset had
    voxel_size: float = 4.0
    permutations: int = 10_000
    seed: int = 0

    def of_task(self, name: str, progress: Progress = silent, cohorts: bool = False) -> None:
        """Behaviour and images for one of the papers' tasks, and on request for that paper's further `cohorts`."""
        self._check_empty()
        task, random = TASKS[name], np.random.default_rng(self.seed)
        count = self.participants or task.participants
        further = {name: math.ceil(n * count / task.participants) for name, n in task.cohorts.items() if cohorts}
        total = count + sum(further.values())
        ids = (f"sub-{number:0{max(2, len(str(total)))}d}" for number in range(1, total + 1))
        veterans = draw_cohort(list(islice(ids, count)), task.coding.sign, random).assign(cohort="veteran")
        others = [draw_further(list(islice(ids, n)), name, random) for name, n in further.items()]
        cohort = pd.concat([with_details(veterans, random.spawn(1)[0]), *others])
        parameters = task.draw_parameters(cohort["group"] == "ptsd", random)
        for (participant, run), rows in task.play(parameters, random).groupby(["participant_id", "run"]):
            events = rows.drop(columns=["participant_id", "run"]).round(4)
            file = self.root / f"{participant}/func/{participant}_task-{task.name}_run-{run}_events.tsv"
            write_table(file, events[["onset", "duration", *events.columns.drop(["onset", "duration"])]])
        study = Study.model_validate(task.study | {"task": task.name})
        _, behaviour = _read(self.root, study)
        signals = evaluate(behaviour.trials, behaviour.model.name, parameters, study.model.outcome_scale)
        self._plant(study, behaviour, signals, parameters, cohort, task.coding, random, progress)

    def onto(self, source: Path, study_file: Path | None, progress: Progress = silent) -> None:
        """Images for a copy of an existing dataset's events, driven by the model fitted to them."""
        self._check_empty()
        study_file = find_study(source, study_file)
        study = read_study(study_file)
        with blaming(study_file or source):
            if study.skin_conductance:
                raise refusal("Physiological recordings are not copied.", "Use a dataset whose responses are scored.")
            task, behaviour = _read(source, study, self.participants)
            settings, model = study.model, behaviour.model
            default_modulators(behaviour.roles.events, model)
            fitted = fit(
                behaviour.trials,
                model,
                "map",
                settings.fixed,
                settings.outcome_scale,
                seed=self.seed,
                free=settings.free,
            )
        for run in behaviour.runs.values():
            write_bytes(
                self.root / run.folder / f"{run.name}_{run.file.name.rpartition('_')[2]}", run.file.read_bytes()
            )
        # What refers to the source's own files and people is left behind.
        kept = study.model_dump(by_alias=True, exclude_unset=True, include={"rows", "columns", "trials", "events"})
        kept["model"] = settings.model_dump(exclude_unset=True, exclude={"frozen", "groups"})
        study, random = Study.model_validate(kept | {"task": task}), np.random.default_rng(self.seed)
        error = camel_case("prediction_error", behaviour.conditions[0])
        coding = Coding([Planted(error, AMYGDALA, 3.5, 2.0), Planted(error, STRIATUM, 2.5)], sign=1)
        cohort = draw_cohort(behaviour.participants, coding.sign, random)
        self._plant(study, behaviour, fitted.signals, fitted.parameters, cohort, coding, random, progress)

    def _check_empty(self) -> None:
        if self.root.exists() and (not self.root.is_dir() or any(self.root.iterdir())):
            raise refusal("It is not an empty folder.", "Choose a new one.", self.root, code=Exit.CANNOT_CREATE)

    def _plant(
        self,
        study: Study,
        behaviour: Behaviour,
        signals: pd.DataFrame,
        parameters: pd.DataFrame,
        cohort: pd.DataFrame,
        coding: Coding,
        random: np.random.Generator,
        progress: Progress,
    ) -> None:
        root, brain = self.root, Brain(self.voxel_size)
        scanner = Scanner(root, brain, behaviour, coding)
        scanner.scan_all(signals, cohort, random, progress)
        self._describe(cohort)

        regions = {"amygdala_right": AMYGDALA, "striatum_left": STRIATUM}
        for name, centre in regions.items():
            write_image(root / f"code/{name}.nii.gz", brain.image(brain.distance(centre) <= REGION_RADIUS))
        measures = {contrast.label: contrast.measure for contrast in scanner.contrasts}
        activity = f"amygdala_right_main_{measures[coding.effects[0].contrast]}"
        formula = f"caps ~ volume_amygdala_right + {activity} + age + gender + head_motion + icv"
        analysis: dict[str, Any] = study.model_dump(by_alias=True, exclude_unset=True) | {
            "group": {"effects": ["caps"], "covariates": ["age", "gender"], "permutations": self.permutations},
            "regions": {name: {"mask": f"{name}.nii.gz"} for name in regions},
            "regressions": {"structure_function": formula},
        }
        write_bytes(root / DEFAULT_STUDY, tomli_w.dumps(analysis).encode())

        write_table(root / TRUTH / "parameters.tsv", parameters)
        write_table(root / TRUTH / "participants.tsv", cohort.reset_index())
        truth = {
            "seed": self.seed,
            "space": SPACE,
            "fwhm": FWHM,
            "planted": [effect._asdict() for effect in scanner.planted],
            "null_contrasts": scanner.null_contrasts,
            "caps_signs": {"volume_amygdala_right": int(np.sign(FROM_VOLUME)), activity: coding.sign},
        }
        write_json(root / TRUTH / "truth.json", truth)

    def _describe(self, cohort: pd.DataFrame) -> None:
        about = {"BIDSVersion": BIDS_VERSION, "GeneratedBy": [{"Name": "bidsrl", "Version": __version__}]}
        write_json(self.root / "dataset_description.json", {"Name": "Synthetic study", "DatasetType": "raw"} | about)
        derivative = {"Name": "Synthetic images, laid out as by fMRIPrep", "DatasetType": "derivative"}
        write_json(self.root / "derivatives/fmriprep/dataset_description.json", derivative | about)
        write_bytes(self.root / "derivatives/fmriprep/.bidsignore", b"*_timeseries.tsv\n")
        write_bytes(self.root / "README", README.encode())
        tables = {
            "participants": {"cohort": "Cohort", "group": "Diagnosis", "age": "Age in years", "gender": "Gender"},
            "phenotype/symptoms": {"caps": "PTSD severity, 0 to 136", "bdi": "Depression, 0 to 63"}
            | dict.fromkeys(CLUSTERS, "A symptom cluster's part of caps")
            | {"combat": "Combat exposure, 0 to 41"},
        }
        for name, described in tables.items():
            columns = {key: text for key, text in described.items() if key in cohort}
            write_table(self.root / f"{name}.tsv", cohort[list(columns)].reset_index())
            write_json(
                self.root / f"{name}.json",
                {key: {"Description": f"{text} (synthetic)"} for key, text in columns.items()},
            )


def _read(root: Path, study: Study, most: int | None = None) -> tuple[str, Behaviour]:
    task, found, _ = find_runs(root, study.task, files=study.rows.files)
    runs, _ = without_excluded(found, study.exclude.model_copy(update={"images": []}), None)
    first = list(dict.fromkeys(run.participant for run in runs))[:most]
    runs = [run for run in runs if run.participant in first]
    if not any(run.scanned for run in runs):
        raise refusal("It has no func/ events to simulate images for.", "Give a dataset with onsets.", root)
    return task, read_behaviour(runs, study, find_model(study.model.name) if study.model.name else None, timed=True)
