"""What all the estimators share."""

from numbers import Integral
from typing import Any

from sklearn.base import BaseEstimator

from fleetnet.pickling import PublicName, is_public
from fleetnet.threads import available_cores


class Estimator(BaseEstimator):  # type: ignore[misc]
    def __reduce_ex__(self, protocol: Any) -> Any:
        if not is_public(type(self)):
            return super().__reduce_ex__(protocol)
        return PublicName(type(self).__name__), (), self.__getstate__()


def threads_for(n_jobs: Any) -> Any:
    """As in scikit-learn, -1 is all the cores, and -2 all but one."""
    if not isinstance(n_jobs, Integral):
        return n_jobs
    jobs, cores = int(n_jobs), available_cores()
    return min(jobs, cores) if jobs >= 0 else max(1, cores + 1 + jobs)
