"""Plain dense references, written from the textbook formulas and not from the package's own."""

import numpy as np

from ridgewise import kernels as k
from ridgewise.engines import Engine


def gram(kernel, X, Z):
    """Works in the precision of its arguments, so long doubles give a higher-precision reference."""
    difference = X[:, None] - Z[None]
    match kernel:
        case k.Gaussian() | k.Matern() | k.Laplacian():
            pieces = [] if kernel.length_scale is None else [difference / kernel.length_scale]
            pieces += [] if kernel.matrix is None else [difference @ kernel.matrix]
            scaled = np.concatenate(pieces, axis=2)
            r = np.sqrt((scaled**2).sum(axis=2))
            if isinstance(kernel, k.Laplacian):
                return np.exp(-np.abs(scaled).sum(axis=2))
            if isinstance(kernel, k.Gaussian):
                return np.exp(-(r**2) / 2)
            s = np.sqrt(r.dtype.type(2 * kernel.nu)) * r
            return {0.5: 1, 1.5: 1 + s, 2.5: 1 + s + s**2 / 3}[kernel.nu] * np.exp(-s)
        case k.Linear():
            return X @ Z.T
        case k.Constant():
            return np.full((len(X), len(Z)), kernel.constant_value)
        case k.Polynomial():
            return (kernel.gamma * X @ Z.T + kernel.coef0) ** kernel.degree
        case k.Sigmoid():
            return np.tanh(kernel.gamma * X @ Z.T + kernel.coef0)
        case k.Chi2() | k.AdditiveChi2():
            statistic = (difference**2 / (X[:, None] + Z[None])).sum(axis=2)
            return np.exp(-kernel.gamma * statistic) if isinstance(kernel, k.Chi2) else -statistic
        case k.Cosine():
            return X @ Z.T / np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(Z, axis=1))
        case k.Tanimoto():
            return X @ Z.T / (X @ Z.T + (difference**2).sum(axis=2))
        case k.SameLevel():
            return (difference == 0).all(axis=2) * 1.0
        case k.Projected():
            matrix = np.diag(kernel.matrix) if kernel.matrix.ndim == 1 else kernel.matrix
            return gram(kernel.kernel, X @ matrix, Z @ matrix)
        case k.Encoded():
            return gram(kernel.kernel, X, Z)
        case k.Rescaled():
            return gram(kernel.kernel, *((each - kernel.origin) * kernel.unit for each in (X, Z)))
        case k.Periodic():
            return np.exp(-2 * np.sin(np.pi * difference / kernel.period) ** 2 / kernel.length_scale**2).prod(
                2
            )
        case k.Subset():
            return gram(kernel.kernel, X[:, kernel.columns], Z[:, kernel.columns])
        case k.Warped():
            return gram(kernel.kernel, _warp(kernel, X), _warp(kernel, Z))
        case k.Sum():
            return sum(w * gram(part, X, Z) for w, part in zip(kernel.weights, kernel.kernels, strict=True))
        case k.Product():
            return np.prod([gram(part, X, Z) for part in kernel.kernels], axis=0)
    raise TypeError(kernel)


def _warp(kernel, X):
    from scipy.interpolate import make_interp_spline

    lines = [make_interp_spline(*pair, k=1) for pair in zip(kernel.knots, kernel.values, strict=True)]
    return np.column_stack([line(column) for line, column in zip(lines, X.T.astype(float), strict=True)])


def dense_predictions(kernel, X, y, X_test, alpha, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    X, Y, weights = X[weights > 0], y.reshape(len(y), -1)[weights > 0], weights[weights > 0]
    K, cross = gram(kernel, X, X), gram(kernel, X_test, X)
    columns = [
        cross @ np.linalg.solve(K + np.diag(ridge / weights), column)
        for ridge, column in zip(np.broadcast_to(alpha, Y.shape[1]), Y.T, strict=True)
    ]
    return np.column_stack(columns).reshape(len(X_test), *y.shape[1:])


def dense_linked(kernel, link, X, Y, X_test, alpha, weights):
    """Damped Newton on `sum(w loss) + alpha |f|^2 / 2`, in the kernel's eigenvectors. Link-scale results."""
    from scipy.special import expit, logit, logsumexp, softmax

    mean, total, of_mean = {
        "log": (np.exp, lambda eta: np.exp(eta).sum(axis=1), np.log),
        "logistic": (expit, lambda eta: np.logaddexp(0, eta[:, 0]), logit),
        "softmax": (lambda eta: softmax(eta, axis=1), lambda eta: logsumexp(eta, axis=1), np.log),
    }[link]
    values, vectors = np.linalg.eigh(gram(kernel, X, X))
    features = vectors * np.sqrt(values.clip(0))
    offset, outputs = of_mean(np.average(Y, axis=0, weights=weights)), Y.shape[1]

    def objective(slopes):
        eta = offset + features @ slopes
        return weights @ (total(eta) - (Y * eta).sum(axis=1)) + alpha / 2 * (slopes**2).sum()

    slopes = np.zeros(Y.shape)
    for _ in range(40):
        mu = mean(offset + features @ slopes)
        bend = mu[:, :, None] * (np.eye(outputs) - (link != "log") * mu[:, None]) * weights[:, None, None]
        hessian = np.einsum("ia,icd,ib->acbd", features, bend, features, optimize=True).reshape(Y.size, -1)
        gradient = features.T @ (weights[:, None] * (mu - Y)) + alpha * slopes
        step = np.linalg.solve(hessian + alpha * np.eye(Y.size), gradient.ravel()).reshape(Y.shape)
        with np.errstate(over="ignore"):
            while objective(slopes - step) > objective(slopes) + 1e-11 * abs(objective(slopes)):
                step /= 2
        slopes = slopes - step
        if np.abs(step).max() < 1e-13:
            break
    coefficients = weights[:, None] * (Y - mean(offset + features @ slopes)) / alpha
    return offset + gram(kernel, X_test, X) @ coefficients


def dense_committee(model, X, Y, X_test):
    """An Auto model's members, solved densely. X and X_test are encoded, and Y is a matrix."""
    total = 0.0
    for member in model.members_:
        if member.link == "identity":
            scores = Y.mean(axis=0) + dense_predictions(
                member.kernel, X, Y - Y.mean(axis=0), X_test, member.alpha
            )
        else:
            targets = Y[:, 1:] if member.link == "logistic" else Y
            scores = dense_linked(
                member.kernel, member.link, X, targets, X_test, member.alpha, np.ones(len(X))
            )
        total = total + member.weight * member.response(scores)
    return total


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2, axis=0))


def coverage(model, X, y, level=0.9):
    interval = model.predict_interval(X, level)
    return np.mean((interval[..., 0] <= y) & (y <= interval[..., 1]))


def finite_differences(function, value, step=1e-5):
    value = np.array(value, float)
    gradient = np.empty(value.shape)
    for index in np.ndindex(value.shape):
        change = np.zeros(value.shape)
        change[index] = step * (abs(value[index]) or 1)
        gradient[index] = (function((value + change)[()]) - function((value - change)[()])) / (
            2 * change[index]
        )
    return gradient


def smooth_problem(rows, features=3, outputs=None, seed=0, noise=0.1, test_rows=40):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.1, 3, (rows + test_rows, features))
    Y = np.sin(X @ rng.normal(size=(features, outputs or 1)) / np.sqrt(features) * 2)
    Y += noise * rng.normal(size=Y.shape)
    y = Y if outputs else Y[:, 0]
    return X[:rows], y[:rows], X[rows:], y[rows:]


def always_compiled(**options):
    return Engine(repeats=10**9, **options)


# All for three features.
_MATRIX = np.array([[0.9, 0.2], [-0.3, 0.7], [0.4, 0.5]])
_KNOTS = np.array([[0.5, 1.0, 2.0, 2.5]] * 3)
STATIONARY = {
    "gaussian": k.Gaussian(length_scale=[0.8, 1.5, 2.0]),
    "gaussian-shared": k.Gaussian(length_scale=1.3),
    "matern12": k.Matern(nu=0.5, length_scale=[0.8, 1.5, 2.0]),
    "matern32": k.Matern(nu=1.5, matrix=_MATRIX),
    "matern52": k.Matern(nu=2.5, length_scale=[2.0, 1.0, 3.0], matrix=_MATRIX),
    "laplacian": k.Laplacian(length_scale=[2.0, 1.0, 3.0]),
    "short": k.Matern(nu=0.5, length_scale=[0.02, 1.0, 3.0]),
    "short-laplacian": k.Laplacian(length_scale=[0.02, 1.0, 3.0]),
    "periodic": k.Periodic(length_scale=[1.0, 2.0, 1.5], period=2.2),
    "warped": k.Warped(
        kernel=k.Matern(matrix=_MATRIX), knots=_KNOTS, values=_KNOTS ** np.array([[0.5], [1], [2]])
    ),
    "sum": 0.7 * k.Gaussian(length_scale=1.1).on([0, 2]) + 0.3 * k.Matern(nu=0.5) + 0.2,
    "product": k.Gaussian(length_scale=2.0) * (k.Linear().on([1]) + k.Periodic(period=1.7).on([0])),
}
SEMIDEFINITE = STATIONARY | {
    "linear": k.Linear(),
    "polynomial": k.Polynomial(gamma=0.2, coef0=0.7, degree=3),
    "cosine": k.Cosine(),
    "chi2": k.Chi2(gamma=0.8),
    "tanimoto": k.Tanimoto(),
}
KERNELS = SEMIDEFINITE | {"sigmoid": k.Sigmoid(gamma=0.05, coef0=0.1), "additive-chi2": k.AdditiveChi2()}
