import numpy as np
import pytest
from encoders import learn

from fleetnet.data.columns.encoder import Encoder


def sample(rows, seed):
    random = np.random.default_rng(seed)
    return {
        "age": random.normal(40, 10, rows),
        "claims": random.poisson(0.3, rows) / 10,
        "income": np.where(random.random(rows) < 0.1, np.nan, random.random(rows)),
        "plan": random.choice(["basic", "plus", "gold"], rows, p=[0.7, 0.2, 0.1]),
        "joined": np.datetime64("2020-01-01") + random.integers(1000, size=rows),
    }


@pytest.fixture(scope="module")
def encoder():
    return Encoder.from_data(*learn(sample(2000, 0))[0].to_data())


@pytest.mark.parametrize("rows", [2, 10, 30, 100, 20_000])
def test_more_rows_of_the_same_kind_raise_no_alarm(encoder, notices, rows):
    for seed in range(1, 20 if rows < 1000 else 2):
        new = sample(rows, seed)
        encoder.transform(new | {"claims": new["claims"].astype(np.float32)})
    assert [notice for notice in notices if notice.kind == "drift"] == []


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("age", lambda x: x + 8, "are above 4"),
        ("age", lambda x: 40 + (x - 40) / 3, "are above"),
        ("income", lambda x: np.where(x < 0.5, np.nan, x), "are empty, against 1"),
        ("plan", lambda x: np.where(x == "basic", "gold", x), "% are '"),
    ],
)
def test_only_the_column_that_changed_is_named(encoder, notices, name, change, words):
    new = sample(1000, 1)
    new |= {name: change(new[name]), "joined": new["joined"] + 400}
    encoder.transform({name: cells[:10] for name, cells in new.items()})
    assert notices == []
    encoder.transform(new)
    ((notice),) = notices
    assert (notice.kind, notice.column) == ("drift", name)
    assert words in notice.message
