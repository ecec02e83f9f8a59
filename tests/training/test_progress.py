import numpy as np

import fleetnet as fn
from fleetnet.training.progress import progress_display


def test_a_pipe_gets_the_first_step_and_each_quarter(capsys):
    with progress_display() as advance:
        for done in range(1, 41):
            advance(done / 40, f"fit {done}/40")
    assert capsys.readouterr().err.splitlines() == [
        "  2%  fit 1/40",
        " 25%  fit 10/40",
        " 50%  fit 20/40",
        " 75%  fit 30/40",
        "100%  fit 40/40",
    ]


def test_a_terminal_gets_a_bar_with_the_words_as_they_are(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress_display() as advance:
        advance(1, "[/bold] \x07")
    shown = capsys.readouterr().err
    assert "━" in shown and r"[/bold] \x07" in shown


def test_networks_that_stop_early_still_reach_the_end(capsys):
    X = np.random.default_rng(0).normal(size=(40, 3))
    recipe = fn.Recipe([fn.Output()], epochs=50, bags=2)
    stop = [lambda run: run.epoch == 20 and run.stop()]
    fn.train(recipe, X, X.sum(axis=1), progress=True, callbacks=stop)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) <= 5 and lines[-1].startswith("100%")
