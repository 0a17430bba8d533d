import numpy as np
import pandas as pd
import pytest
from support import only, read_tsv

from bidsrl import InputError
from bidsrl.inputs.layout import find_runs
from bidsrl.inputs.trials import read_behaviour
from bidsrl.models.skin_conductance import amplitudes
from bidsrl.outputs.writing import write_json, write_table
from bidsrl.study import Study

RATE = 50


def recording(responses, seconds=100):
    """Each response rises for 1.5 s from its start to its size, and then decays."""
    time = np.arange(seconds * RATE) / RATE
    trace = 5 + np.random.default_rng(0).normal(0, 0.001, len(time))
    for start, size in responses:
        rise = np.sin(np.pi / 2 * ((time - start) / 1.5).clip(0, 1)) ** 2
        trace += size * rise * np.exp(-(time - start - 1.5).clip(0) / 2)
    return trace


def test_only_rises_that_start_in_the_window_count():
    trace = recording([(11, 0.5), (29.9, 0.8), (54.2, 0.3), (75, 0.4), (91, 0.01)])
    found = amplitudes(trace, RATE, np.array([10, 30, 50, 70, 90, 98, np.nan]), 0.02)
    # Filtering rounds off a sharp peak by a few percent.
    np.testing.assert_allclose(found, [0.5, 0, 0.3, 0, 0, np.nan, np.nan], rtol=0.05)


def test_real_recording(real_data):
    folder = real_data / "eda/neurokit/sub-01/beh"
    trace = pd.read_csv(only(folder, "*physio.tsv.gz"), sep="\t", header=None)[0].to_numpy()
    found = amplitudes(trace, 100, read_tsv(only(folder, "*events.tsv"))["onset"].to_numpy(), 0.02)
    # Read off the trace. The first rise peaks just after 4.5 s. The second picture's starts 0.1 s after it, which is
    # too soon to be its response. The last is the dataset's own figure.
    first = trace[1024 + 450 : 1024 + 550].max() - trace[1024 + 200 : 1024 + 350].min()
    np.testing.assert_allclose(found, [first, 0, 0, 1.656], rtol=0.02)


def scored(root, units="uS", **settings):
    onset = np.array([5, 25, 45, 65, 85])
    events = {"onset": onset, "outcome_onset": onset + 6, "cue": list("ABABA"), "outcome": [1, 0, 0, 0, 0]}
    write_table(root / "sub-1/beh/sub-1_task-x_events.tsv", pd.DataFrame(events))
    # The recording starts 3 s before the events' clock.
    trace = recording([(9, 0.2), (15, 1.6), (29.5, 0.1), (49.5, 0.4)])
    trace[14 * RATE : 14 * RATE + RATE // 2] = trace[69 * RATE : 71 * RATE] = np.nan
    file = root / "sub-1/beh/sub-1_task-x_recording-eda_physio.tsv.gz"
    pd.DataFrame({"pulse": 1, "eda": trace}).to_csv(file, sep="\t", header=False, index=False, na_rep="n/a")
    about = {"SamplingFrequency": RATE, "StartTime": -3, "Columns": ["pulse", "eda"], "eda": {"Units": units}}
    write_json(root / "task-x_recording-eda_physio.json", about)
    study = Study.model_validate({"skin_conductance": {"column": "eda"} | settings})
    return read_behaviour(find_runs(root, None)[1], study, None, False)


def test_responses_are_rooted_and_scaled_by_the_shock_and_gaps_are_counted(tmp_path):
    behaviour = scored(tmp_path)
    np.testing.assert_allclose(behaviour.trials["response"], [np.nan, 0.25, 0.5, np.nan, 0], rtol=0.05)
    assert [note.excluded_from for note in behaviour.notes] == ["the likelihood, in 1 trial(s)"]


def test_uncalibrated_units_need_a_threshold(tmp_path):
    with pytest.raises(InputError, match="units of eda are arbitrary"):
        scored(tmp_path, "arbitrary")
    assert scored(tmp_path, "arbitrary", threshold=0.15).trials["response"][1] == 0
