import numpy as np

from fleetnet.data.columns.cross_fitting import Folds
from fleetnet.data.columns.encoder import Encoder
from fleetnet.data.columns.frames import as_table
from fleetnet.data.splits import Splitter


def learn(columns, y=None, rows=None, one_hot=False, weights=None, splitter=None, **options):
    """An encoder and its training matrix, for a regression."""
    table = as_table(columns)
    rows = np.arange(len(table)) if rows is None else np.array(rows)
    targets = np.zeros((len(table), 1)) if y is None else np.reshape(y, (len(table), -1))
    return Encoder.learn(
        table,
        rows,
        one_hot=one_hot,
        folds=lambda: Folds.of(targets, 0, weights, rows, splitter or Splitter()),
        **options,
    )
