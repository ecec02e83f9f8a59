"""Model files that earlier versions wrote still open, and predict what they did then."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fleetnet as fn
from fleetnet.model.archive import FORMAT

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("kind", ["dense", "convolutional", "pruned", "table"])
@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_stored_model(format, kind):
    path = STORED / f"format-{format}" / f"{kind}.safetensors"
    model, record = fn.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = pl.DataFrame(record["rows"]) if kind == "table" else record["rows"]
    assert model.parameter_count == record["parameters"]
    np.testing.assert_allclose(model.outputs(rows), record["outputs"], atol=1e-5)
    if model.classes is None:
        np.testing.assert_allclose(model.predict(rows), record["predictions"], rtol=1e-5)
    else:
        assert model.predict(rows).tolist() == record["predictions"]
