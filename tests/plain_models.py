"""The learning models again, as plain loops that share nothing with the product."""

import math
from collections import defaultdict

import pandas as pd

DEFAULTS = {"initial_value": 0.0, "initial_associability": 1.0, "sensitivity": 1.0, "decay": 1.0}


def episodes(trials):
    """Each trial, with the number of times that its participant's block has changed."""
    visits, last = defaultdict(int), {}
    for trial in trials.to_dict("records"):
        sitting = trial["participant_id"], trial.get("session")
        visits[sitting] += last.setdefault(sitting, trial.get("block")) != trial.get("block")
        last[sitting] = trial.get("block")
        yield (*sitting, trial.get("condition"), visits[sitting]), trial


def choice_signals(trials, model, parameters):
    p = DEFAULTS | parameters
    sizes = trials.dropna(subset="choice")["outcome"].abs()
    chosen = defaultdict(set)
    for episode, trial in episodes(trials):
        if pd.notna(trial["choice"]):
            chosen[episode].add(trial["choice"])
    values = defaultdict(lambda: p["initial_value"])
    associabilities = defaultdict(lambda: p["initial_associability"])
    rows = []
    for episode, trial in episodes(trials):
        if pd.isna(trial["choice"]):
            rows.append({})
            continue
        offered = [trial[name] for name in trial if name.startswith("option_") and pd.notna(trial[name])]
        offered = offered or [*chosen[episode], "never chosen"][: max(2, len(chosen[episode]))]
        key, others = (episode, trial["choice"]), [(episode, o) for o in offered if o != trial["choice"]]
        odds = [math.exp(p["inverse_temperature"] * values[option]) for option in [key, *others]]
        reward = trial["outcome"] / sizes.max()
        if abs(trial["outcome"]) > (sizes.min() + sizes.max()) / 2:
            reward *= p["sensitivity"]
        error = reward - values[key]
        rows.append(
            {
                "value": values[key],
                "associability": associabilities[key],
                "prediction_error": error,
                "unsigned_prediction_error": abs(error),
                "unchosen_value": sum(values[other] for other in others) / len(others),
                "choice_probability": odds[0] / sum(odds),
                "log_likelihood": math.log(odds[0] / sum(odds)),
            }
        )
        if math.isnan(error):
            continue
        if model == "rw_dual":
            values[key] += p["learning_rate_positive" if error > 0 else "learning_rate_negative"] * error
        else:
            values[key] += p["learning_rate"] * associabilities[key] * error
        if model == "associability":
            weight = p["associability_weight"]
            associabilities[key] = max(0.05, (1 - weight) * associabilities[key] + weight * abs(error))
        for other in others:
            values[other] *= p["decay"]
    return pd.DataFrame(rows, trials.index)


def pavlovian_signals(trials, parameters):
    p = {"initial_associability": 1.0, "associability_weight": 0.0, "associability_slope": 0.0} | parameters
    values = defaultdict(lambda: 0.5)
    associabilities = defaultdict(lambda: p["initial_associability"])
    rows = []
    for episode, trial in episodes(trials):
        key = episode, trial["cue"]
        value, associability = values[key], associabilities[key]
        error = trial["outcome"] - value
        mean = p["intercept"] + p["value_slope"] * value + p["associability_slope"] * associability
        density = math.exp(-((trial["response"] - mean) ** 2) / 2 / p["noise"] ** 2) / p["noise"] / math.tau**0.5
        rows.append(
            {
                "value": value,
                "associability": associability,
                "prediction_error": error,
                "predicted_response": mean,
                "log_likelihood": math.log(density),
            }
        )
        values[key] += p["learning_rate"] * associability * error
        associabilities[key] = (1 - p["associability_weight"]) * associability + p["associability_weight"] * abs(error)
    return pd.DataFrame(rows, trials.index)
