"""Any input gives a result or an InputError, and what is beyond the limits is refused at once."""

import random
import time
from collections import Counter

import pandas as pd
import pytest
from support import REPOSITORY
from support_events import FILE, read, tsv, write

from bidsrl import InputError
from bidsrl.core.expression import Expression
from bidsrl.inputs.columns import FUNCTIONS
from bidsrl.inputs.phenotype import read_phenotype
from bidsrl.inputs.study_file import read_study
from bidsrl.inputs.table import read_table

SCRAPS = [*"\t\n\r\"'`,;|=[]{}().#-+*/\\<>!& 019ea\x00\u2028é²", "n/a", "1e999", "9" * 30, "\ufeff", "true", "\xff"]
EVENTS = "onset|kind|choice|outcome|blank\n1|a|x|1|n/a\n2|b|y|0,5|n/a\n3|a|n/a|n/a|n/a\n4|b c|x|-2|n/a"


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(text) + 1)
        scrap = rng.choice([rng.choice(SCRAPS), "", text[rng.randrange(len(text) + 1) :][:9]])
        text = text[:place] + scrap + text[place + rng.choice([0, 0, 1, 4]) :]
    return text


def fuzz(attempt, times):
    """Both endings must be common, or the inputs reach too little."""
    rng, endings = random.Random(0), Counter()
    for _ in range(times):
        try:
            attempt(rng)
            endings["result"] += 1
        except InputError:
            endings["refusal"] += 1
    assert min(endings["result"], endings["refusal"]) > times / 20, endings


def test_tables(tmp_path):
    def attempt(rng):
        text = mutated("participant_id\tcaps\tsex\nsub-01\t1.5\tf\nsub-02\tn/a\tm\n", rng)
        read_phenotype(write(tmp_path, "t.tsv", text), {"sub-01": (), "sub-02": ()}, ["caps"])

    fuzz(attempt, 400)


def test_events(tmp_path):
    fuzz(lambda rng: write(tmp_path, FILE, mutated(tsv(EVENTS), rng)) and read(tmp_path), 80)


def test_study_files(tmp_path):
    texts = [file.read_text() for file in sorted(REPOSITORY.glob("examples/*/bidsrl.toml"))]
    fuzz(lambda rng: read_study(write(tmp_path, "s.toml", mutated(rng.choice(texts), rng))), 600)


def test_expressions():
    table = pd.DataFrame({"a": [1, None], "b": ["x", None]})
    fuzz(lambda rng: Expression.parse(mutated("!(a * 2 > 1.5) | b == 'x'", rng)).selects(table), 600)
    fuzz(lambda rng: Expression.parse(mutated("(aa + bb) / 2 - cc", rng)).weights(), 300)


def test_arithmetic_agrees_with_pythons():
    rng = random.Random(0)

    def grow(depth):
        """Text with only the brackets that it needs, how loosely it binds, and its value."""
        if not depth:
            return str(number := rng.randint(1, 9)), 2, number
        sign, (left, own, a), (right, other, b) = rng.choice("+-*"), grow(depth - 1), grow(rng.randrange(depth))
        level = int(sign == "*")
        left, right = f"({left})" if own < level else left, f"({right})" if other <= level else right
        return f"{left} {sign} {right}", level, {"+": a + b, "-": a - b, "*": a * b}[sign]

    for text, _, value in (grow(4) for _ in range(40)):
        assert Expression.parse(text).evaluate(pd.DataFrame(index=[0]))[0] == value, text


def test_every_function_of_events_with_any_arguments(tmp_path):
    write(tmp_path, FILE, tsv(EVENTS))
    leaves = ["onset", "kind", "outcome", "blank", "onset > 1", "1", "-2", "0.5", "1e300", "'a'", "' '", "''", "'n/a'"]

    def grow(rng, depth):
        if not depth:
            return rng.choice(leaves)
        if rng.random() < 0.25:
            return f"({grow(rng, depth - 1)}) {rng.choice(['+', '/', '%', '==', '<', '&', '|'])} ({grow(rng, 0)})"
        name = rng.choice(list(FUNCTIONS))
        return f"{name}({', '.join(grow(rng, rng.randrange(depth)) for _ in range(rng.choice(FUNCTIONS[name][:2])))})"

    def attempt(rng):
        study = f'rows = {{ start = "kind == \'a\'" }}\ncolumns = {{ made = "{grow(rng, 2)}" }}'
        read(tmp_path, study).column("made", numeric=rng.random() < 0.5)

    fuzz(attempt, 150)


def table_of(text):
    return lambda root: read_table(write(root, "t.tsv", text()), ["onset"])


def study_of(text):
    return lambda root: read_study(write(root, "s.toml", text()))


def events_of(text, study=""):
    return lambda root: write(root, FILE, "onset\tchoice\toutcome\n" + text()) and read(root, study)


DOUBLING = "[columns]\nc0 = 'choice'\n" + "".join(f"c{n + 1} = 'join(c{n}, c{n})'\n" for n in range(60))
BEYOND = {
    "over 500,000 rows": table_of(lambda: "onset\n" + "1\n" * 500_001),
    "over 10,000 columns": table_of(lambda: "a\t" * 1_000_000),
    "field larger than": table_of(lambda: "onset\n" + "1" * 200_000),
    "not clearly a number": events_of(lambda: f"1\t{'0' * 100_000}x\t{'0' * 100_000}x\n"),
    "the limit is 20,000": events_of(lambda: "".join(f"{n}\ta\t1\n" for n in range(20_001))),
    "over 1000 characters": events_of(lambda: "1\ta\t1\n", DOUBLING + "[trials]\nchoice = 'c60'"),
    "over 1 MB": study_of(lambda: "#" * 2_000_000),
    "not valid TOML": study_of(lambda: "a = " + "[" * 100_000),
    "30 or more parts": study_of(lambda: "a = { b" + ".b" * 400_000 + " = 1 }"),
    "at most 100 items": study_of(lambda: "[columns]\n" + "".join(f"c{n} = 'a'\n" for n in range(101))),
}


@pytest.mark.parametrize("message", BEYOND)
def test_limits(tmp_path, message):
    start = time.process_time()
    with pytest.raises(InputError, match=message):
        BEYOND[message](tmp_path)
    assert time.process_time() - start < 3
