"""From a model file to an estimator."""

import os
from typing import Any

from ridgewise.estimators.auto_classifier import AutoKernelRidgeClassifier
from ridgewise.estimators.auto_regressor import AutoKernelRidge
from ridgewise.estimators.kernel_ridge import KernelRidge
from ridgewise.estimators.kernel_ridge_cv import KernelRidgeCV
from ridgewise.saving.file import read
from ridgewise.saving.schema import Saved

_ESTIMATORS = {
    cls.__name__: cls for cls in (AutoKernelRidge, AutoKernelRidgeClassifier, KernelRidge, KernelRidgeCV)
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote, in this version or an earlier one. Nothing in the file is run."""
    return read(path, _estimator)


def _estimator(saved: Saved) -> Any:
    # A parameter that is newer than the file keeps its default.
    return _ESTIMATORS[saved.name](**saved.parameters).adopt(saved.fit, saved.device)
