"""What `predict` and `export` may write over, and what reaches the terminal."""

import io
import os
import stat
import sys
from pathlib import Path

import pytest

from fleetnet.cli import main

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX files")
QUICK = "--hidden 8 --epochs 2 --bags 1 --no-report"
PREDICT = "predict run new.csv --out"


@pytest.fixture
def run(fleetnet, homes):
    fleetnet(f"train homes.csv {QUICK} --out run")
    Path("new.csv").write_bytes(Path("homes.csv").read_bytes())


def test_only_earlier_predictions_are_replaced_unasked(fleetnet, run):
    Path("p.csv").touch()
    for flags in ("", "--keep id,town", "--keep id", ""):
        fleetnet(f"{PREDICT} p.csv {flags}")
    assert Path("p.csv").read_text().startswith("prediction\n")
    training = Path("homes.csv").read_bytes()
    for content in (training, training.replace(b"price", b"prediction"), b"\x00\xff", b"\nnotes"):
        Path("homes.csv").write_bytes(content)
        assert "--overwrite" in fleetnet(f"{PREDICT} homes.csv", 1).err
        assert Path("homes.csv").read_bytes() == content
    fleetnet(f"{PREDICT} homes.csv --overwrite")
    assert Path("homes.csv").read_text() == Path("p.csv").read_text()


@posix_only
def test_inputs_a_runs_files_and_read_only_files_are_never_replaced(fleetnet, run):
    fleetnet(f"cv homes.csv {QUICK} --folds 2 --out folds")
    fleetnet(f"{PREDICT} p.csv")
    Path("p.csv").chmod(0o444)
    Path("link.csv").symlink_to("run/split.toml")
    reasons = dict.fromkeys(["run/recipe.toml", "folds/out_of_fold.csv", "link.csv"], "run's own")
    for name, reason in (reasons | {"new.csv": "an input", "p.csv": "read-only"}).items():
        before = Path(name).read_bytes()
        assert reason in fleetnet(f"{PREDICT} {name} --overwrite", 1).err
        assert Path(name).read_bytes() == before
    fleetnet(f"{PREDICT} run/predictions.csv")


@posix_only
def test_a_pipe_is_written_to(fleetnet, run):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        fleetnet(f"{PREDICT} pipe")
        assert reader.read() == fleetnet("predict run new.csv").out
    assert Path("pipe").is_fifo()


@posix_only
def test_modes_are_kept(fleetnet, run):
    fleetnet(f"{PREDICT} p.csv")
    files = [Path("p.csv"), *Path("run").iterdir()]
    for file in files:
        file.chmod(0o600)
    fleetnet(f"{PREDICT} p.csv")
    fleetnet(f"train homes.csv {QUICK} --out run --overwrite")
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    Path("run/split.toml").chmod(0o400)
    assert "read-only" in fleetnet(f"train homes.csv {QUICK} --out run --overwrite", 1).err


def test_export_replaces_only_its_own_files_unasked(fleetnet, blobs):
    pytest.importorskip("onnx")
    fleetnet(f"train blobs.npz {QUICK} --out run")
    Path("model.onnx").write_bytes(b"\x08\x09\x12\x07another")
    assert "--overwrite" in fleetnet("export run model.onnx", 1).err
    fleetnet("export run model.onnx --overwrite")
    fleetnet("export run model.onnx")
    Path("saved.onnx").write_bytes(Path("run/model.safetensors").read_bytes())
    assert "an input" in fleetnet("export saved.onnx saved.onnx --overwrite", 1).err


def test_letters_that_the_outputs_encoding_lacks_are_spelt_out(run, monkeypatch):
    Path("new.csv").rename("猫.csv")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert main(["evaluate", "run", "猫.csv"]) == 0
    assert rb"\u732b.csv" in written.getvalue()


@pytest.mark.parametrize("code", ["\x1b[31m", "\x9b31m", "\x07"])
def test_control_codes_stay_text(fleetnet, code, capsys, monkeypatch):
    rows = (f"{n % 7},k{code}{n % 2},y{code}{n % 2}\n" for n in range(60))
    name = "data.csv" if sys.platform == "win32" else f"d{code}.csv"
    Path(name).write_text(f"a{code}a,kind,label\n{''.join(rows)}", "utf-8")
    Path("new.csv").write_text(
        f"a{code}a,kind,label\n2,u{code},y{code}0\n1,k{code}0,y{code}1\n", "utf-8"
    )
    outcomes = [
        fleetnet(f"train '{name}' {QUICK} --out run"),
        fleetnet(f"evaluate run '{name}'"),
        fleetnet(f"cv '{name}' {QUICK} --folds 2"),
        fleetnet(f"prune run '{name}' --keep 0.5 --epochs 0 --no-report"),
        fleetnet(f"train '{name}' --target missing", 1),
        fleetnet(f"{PREDICT} p.csv"),
    ]
    notices = fleetnet("evaluate run new.csv --json").json["notices"]
    assert "kind" in [notice["column"] for notice in notices]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["predict", "run", "new.csv", "--keep", "kind"]) == 0
    shown = capsys.readouterr()
    assert not any(code in text for outcome in (*outcomes, shown) for text in outcome)
    spelt = ascii(code)[1:-1]
    assert f"a{spelt}a" in outcomes[0].err and f"probability_y{spelt}0" in shown.out
    assert f"probability_y{code}0" in Path("p.csv").read_text("utf-8")
