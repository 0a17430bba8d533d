"""The learning models again, as plain loops that share nothing with the product."""

import math
from collections import Counter, defaultdict

import pandas as pd

NEUTRAL = {"initial_associability": 1.0, "initial_uncertainty": 1.0, "decay": 1.0, "reversal_scale": 1.0}
NEUTRAL |= dict.fromkeys(["sensitivity", "reward_sensitivity", "punishment_sensitivity"], 1.0)


def episodes(trials):
    """Each trial, with its place in the session and the number of times that the block has changed."""
    visits, count, last = Counter(), Counter(), {}
    for trial in trials.to_dict("records"):
        sitting = trial["participant_id"], trial.get("session")
        visits[sitting] += last.setdefault(sitting, trial.get("block")) != trial.get("block")
        last[sitting] = trial.get("block")
        count[sitting] += 1
        yield (*sitting, trial.get("condition"), visits[sitting]), trial | {"number": count[sitting]}


def stimuli(trials, column):
    found = defaultdict(set)
    for episode, trial in episodes(trials):
        if pd.notna(trial[column]):
            found[episode].add(trial[column])
    return {episode: [*own, "never seen"][: max(2, len(own))] for episode, own in found.items()}


def choice_signals(trials, model, parameters):
    p = defaultdict(float, NEUTRAL | parameters)
    answered = trials.dropna(subset="choice")
    sizes, chosen = answered["outcome"].abs(), stimuli(trials, "choice")
    extremes = answered.groupby(answered.get("condition", lambda _: 0))["outcome"].agg(["min", "max"]).sum(axis=1)

    def felt(outcome):
        large = abs(outcome) > (sizes.min() + sizes.max()) / 2
        valence = p["reward_sensitivity" if outcome > 0 else "punishment_sensitivity"]
        return outcome / sizes.max() * valence * (p["sensitivity"] if large else 1)

    def options(episode, trial):
        if model == "go_nogo":
            return [(trial["cue"], "go"), (trial["cue"], "nogo")]
        named = [trial[name] for name in trial if name.startswith("option_") and pd.notna(trial[name])]
        return named or chosen[episode]

    states = defaultdict(lambda: {name: p[f"initial_{name}"] for name in ("value", "associability", "uncertainty")})
    cue_values, repeats, steps_taken, rows = defaultdict(float), defaultdict(float), Counter(), []
    for episode, trial in episodes(trials):
        if pd.isna(trial["choice"]):
            rows.append({})
            continue
        offered, cue = options(episode, trial), (episode, trial.get("cue"))
        choice = (trial["cue"], trial["choice"]) if model == "go_nogo" else trial["choice"]
        own, drift = states[episode, choice], p["volatility"] * steps_taken[episode]
        logits = [
            p["inverse_temperature"] * states[episode, o]["value"] + p["perseveration"] * repeats[episode, o]
            for o in offered
        ]
        logits[0] += p["side_bias"] + p["go_bias"] + p["pavlovian_bias"] * cue_values[cue]
        softmax = math.exp(logits[offered.index(choice)]) / sum(map(math.exp, logits))
        probability = (1 - p["lapse"]) * softmax + p["lapse"] / len(offered)
        reward = felt(trial["outcome"])
        variance, error = own["uncertainty"] + drift, reward - own["value"]
        rows.append(
            own
            | {
                "uncertainty": variance,
                "kalman_gain": variance / (variance + 1) + 0 * error,
                "cue_value": cue_values[cue],
                "prediction_error": error,
                "unsigned_prediction_error": abs(error),
                "unchosen_value": sum(states[episode, o]["value"] for o in offered if o != choice) / (len(offered) - 1),
                "choice_probability": probability,
                "log_likelihood": math.log(probability),
            }
        )
        repeats.update({(episode, option): option == choice for option in offered})
        if math.isnan(error):
            continue
        forgone = felt(trial.get("forgone_outcome", extremes[trial.get("condition", 0)] - trial["outcome"]))
        for option in offered:
            state = states[episode, option]
            surprise = (reward if option == choice else forgone) - state["value"]
            share = 1 if option == choice else p["counterfactual_weight"]
            rate = p["learning_rate"] * state["associability"]
            if model == "rw_dual":
                rate = p["learning_rate_positive" if surprise > 0 else "learning_rate_negative"]
            if model == "kalman":
                variance = state["uncertainty"] + drift
                rate = variance / (variance + 1)
                state["uncertainty"] -= share * rate * variance
            state["value"] = (state["value"] + share * rate * surprise) * (1 if option == choice else p["decay"])
        if model == "associability":
            weight = p["associability_weight"]
            own["associability"] = max(0.05, (1 - weight) * own["associability"] + weight * abs(error))
        cue_values[cue] += p["learning_rate"] * (reward - cue_values[cue])
        steps_taken[episode] += 1
    return pd.DataFrame(rows, trials.index)


def pavlovian_signals(trials, model, parameters):
    p, cues = defaultdict(float, NEUTRAL | {"initial_value": 0.5} | parameters), stimuli(trials, "cue")
    values = defaultdict(lambda: p["initial_value"])
    associabilities = defaultdict(lambda: p["initial_associability"])
    rows = []
    for episode, trial in episodes(trials):
        key = episode, trial["cue"]
        value, associability = values[key], associabilities[key]
        error, others = trial["outcome"] - value, [values[episode, cue] for cue in cues[episode] if cue != key[1]]
        mean = p["intercept"] + p["value_slope"] * value + p["associability_slope"] * associability
        mean += p["habituation_slope"] * math.log(trial["number"])
        density = math.exp(-((trial["response"] - mean) ** 2) / 2 / p["noise"] ** 2) / p["noise"] / math.tau**0.5
        rows.append(
            {
                "value": value,
                "associability": associability,
                "prediction_error": error,
                "unsigned_prediction_error": abs(error),
                "unchosen_value": sum(others) / len(others),
                "predicted_response": mean,
                "log_likelihood": math.log(density),
            }
        )
        scale = p["reversal_scale"] if trial.get("stage") == "reversal" else 1
        if model == "pavlovian_rw":
            values[key] += min(1, scale * p["learning_rate"]) * error
        else:
            values[key] += p["learning_rate"] * associability * error
            associabilities[key] += min(1, scale * p["associability_weight"]) * (abs(error) - associability)
    return pd.DataFrame(rows, trials.index)
