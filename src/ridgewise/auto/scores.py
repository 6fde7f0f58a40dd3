"""How good probabilities of classes are. Accuracy alone hides a model that is useless on a rare class."""

import numpy as np


def class_scores(actual: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """`error_rate`, `log_loss` and `auc`, and by class `precision` and `recall`. NaN marks what is undefined.

    `actual` are indices of classes, or -1 for one that the model never saw. `auc` is the mean over the
    classes present of each one's against the rest.
    """
    classes, shares = probabilities.shape[1], weights / weights.sum()
    truth, chosen = actual[:, None] == np.arange(classes), probabilities.argmax(axis=1)
    of_actual = np.maximum(np.vecdot(truth, probabilities), np.finfo(np.float64).eps)
    hits, present = np.bincount(chosen, shares * (chosen == actual), classes), shares @ truth
    aucs = [_auc(own, scores, shares) for own, scores in zip(truth.T, probabilities.T, strict=True)]
    with np.errstate(invalid="ignore"):
        return {
            "error_rate": shares @ (chosen != actual),
            "log_loss": -shares @ np.log(of_actual),
            "auc": np.nansum(aucs) / np.float64(np.count_nonzero(~np.isnan(aucs))),
            "precision": hits / np.bincount(chosen, shares, classes),
            "recall": hits / present,
        }


def _auc(positive: np.ndarray, scores: np.ndarray, shares: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    both = (shares @ positive) and (shares @ ~positive)
    return float(roc_auc_score(positive, scores, sample_weight=shares)) if both else np.nan
