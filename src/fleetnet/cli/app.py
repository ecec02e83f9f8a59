"""The list of commands, and the parsing of their flags."""

from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from fleetnet.errors import InputError

# Each is the function of that name in the module of that name, imported only if it is called.
_COMMANDS = {
    "train": "Train a model, score it on held-out rows, and write a report.",
    "predict": "Write a model's predictions as CSV.",
    "evaluate": "Score a model on rows whose targets are known.",
    "cv": "Estimate a recipe's error on new data by cross-validation.",
    "sweep": "Try many settings, and test the best.",
    "prune": "Shrink a model by removing weights or whole units.",
    "export": "Write a model as ONNX.",
}


def dispatch(arguments: Sequence[str] | None) -> None:
    try:
        _app()(arguments)
    except CycloptsError as error:
        error.verbose = False
        raise InputError(str(error)) from None


def _app() -> App:
    app = App(
        name="fleetnet",
        help="Train small neural networks fast on a CPU, and measure how well they generalise.",
        default_parameter=Parameter(negative_iterable=(), show_default=None, json_dict=False),
        help_format="plaintext",
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"{__package__}.{name}:{name}", help=summary, sort_key=place)
    return app
