import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fleetnet as fn
from fleetnet.workflow.options import FolderOptions
from fleetnet.workflow.run_folder import run_folder

QUICK = "--hidden 8 --epochs 2 --no-report"
LONG = "train blobs.npz --hidden 8 --dropout 0.1 --epochs 20 --no-report"
SIGNAL_IN_EPOCH = """
import os, sys
from fleetnet.cli import main
from fleetnet.training.loop import Run

def end_epoch(run, *details, end=Run.end_epoch):
    if run.epoch == int(sys.argv[2]):
        os.kill(os.getpid(), int(sys.argv[1]))
    end(run, *details)

Run.end_epoch = end_epoch
sys.exit(main(sys.argv[3:]))
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_an_earlier_run_is_replaced_only_when_asked(fleetnet, blobs):
    fleetnet(f"train blobs.npz {QUICK} --out run")
    Path("run/report.html").write_text("about the first model")
    Path("run/notes.txt").write_text("mine")
    before = contents("run")
    for line in ["train", "cv", "sweep --vary l2=0,1 --resume", "prune run --keep 0.5"]:
        assert "--overwrite" in fleetnet(f"{line} blobs.npz --out run", 1).err
    assert "has finished" in fleetnet("train blobs.npz --out run --resume", 1).err
    fleetnet("train blobs.npz --out run --overwrite --optimizer SGD(1e9)", 1)
    assert contents("run") == before
    fleetnet(f"train blobs.npz {QUICK} --out run --overwrite --seed 1")
    assert fn.load("run/model.safetensors").recipe.seed == 1
    assert set(contents("run")) == {"model.safetensors", "recipe.toml", "split.toml", "notes.txt"}


def test_a_full_disk_leaves_the_earlier_run_whole(fleetnet, blobs, monkeypatch):
    fleetnet(f"train blobs.npz {QUICK} --out run")
    before = contents("run")

    def sync(descriptor):
        if os.fstat(descriptor).st_size > 1000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    assert "No space left" in fleetnet(f"train blobs.npz {QUICK} --out run --overwrite", 1).err
    assert contents("run") == before


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_after_ctrl_c_and_a_kill_resume_ends_as_an_unbroken_run_does(fleetnet, blobs):
    def stop(how, epoch, *flags):
        command = [sys.executable, "-c", SIGNAL_IN_EPOCH, f"{how:d}", f"{epoch}", *LONG.split()]
        done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
        return done.stderr, done.returncode

    message, status = stop(signal.SIGINT, 5)
    assert status == 130
    assert "--resume --out runs/blobs" in message and "Traceback" not in message
    assert not contents("runs/blobs") and not list(Path("runs").rglob("*.partial"))
    assert stop(signal.SIGKILL, 12, "--resume")[1] == -signal.SIGKILL

    assert "interrupted run" in fleetnet(f"{LONG} --out runs/blobs", 1).err
    assert "other settings" in fleetnet(f"{LONG} --resume --seed 1", 1).err
    resumed = fleetnet("train blobs.npz --resume --no-report")
    unbroken = fleetnet(f"{LONG} --out unbroken")
    assert "epoch  1/20" in unbroken.err and "epoch  1/20" not in resumed.err
    assert (contents("runs/blobs"), resumed.out) == (contents("unbroken"), unbroken.out)
    assert not Path("runs/blobs/unfinished").exists()


def test_a_folder_in_use_is_refused_to_every_other_run(fleetnet, blobs):
    result = fn.autofit(blobs, hidden=8, epochs=1)
    with run_folder(FolderOptions(Path("run")), None):
        for line in ["train", "train --resume", "cv --overwrite", "sweep --vary l2=0,1"]:
            assert "Another run" in fleetnet(f"{line} blobs.npz --out run", 1).err
        with pytest.raises(fn.InputError, match="Another run"):
            result.save("run", overwrite=True)
    result.save("run", report=False)
    assert set(contents("run")) == {"model.safetensors", "recipe.toml", "split.toml"}
