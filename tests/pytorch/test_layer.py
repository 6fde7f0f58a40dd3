import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from reference import KERNELS, dense_predictions, smooth_problem

from ridgewise import KernelRidge
from ridgewise.engines import Engine, Weights
from ridgewise.kernels import Gaussian, Linear, Matern

torch = pytest.importorskip("torch")

from ridgewise.torch import kernel_ridge  # noqa: E402


def tracked(*values, **options):
    return [torch.tensor(np.array(value, float), requires_grad=True, **options) for value in values]


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_gradcheck_in_every_input(device, kernel):
    X, y, Z, _ = smooth_problem(6, outputs=2, test_rows=2)
    names = list(Engine().operator(kernel, Z, X).contract(Weights(np.ones((2, 6)))).parameters)
    values = [kernel.get_params()[name] for name in names]
    inputs = tracked(X, y, Z, [0.3, 0.7], *values, device=device.removeprefix("torch:"))

    def predict(X, y, Z, alpha, *values):
        return kernel_ridge(X, y, Z, kernel.with_params(**dict(zip(names, values, strict=True))), alpha)

    expected = dense_predictions(kernel, X, y, Z, [0.3, 0.7])
    np.testing.assert_allclose(predict(*inputs).detach().cpu(), expected, atol=1e-10)
    assert torch.autograd.gradcheck(predict, inputs)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-7), (torch.float32, 1e-5)])
def test_iterative_gradients_match_dense_algebra(device, monkeypatch, dtype, tolerance):
    monkeypatch.setattr("ridgewise.torch.layer._DIRECT_ROWS", 0)
    X, y, Z, _ = smooth_problem(600)
    inputs = tracked(X, y, Z, 0.1, [1.0, 2.0, 0.7], dtype=dtype, device=device.removeprefix("torch:"))
    predictions = kernel_ridge(*inputs[:3], Gaussian(length_scale=inputs[4]), inputs[3])
    assert (predictions.dtype, predictions.device) == (dtype, inputs[0].device)
    X, y, Z, alpha, scale = (each.cpu().double() for each in inputs)
    K, cross = ((-(((P[:, None] - X) / scale) ** 2).sum(2) / 2).exp() for P in (X, Z))
    dense = cross @ torch.linalg.solve(K + alpha * torch.eye(600).double(), y)
    for got, expected in zip(
        *(torch.autograd.grad(p.sin().sum(), inputs) for p in (predictions, dense)), strict=True
    ):
        assert (got - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_duplicate_points_have_finite_and_right_gradients(nu):
    X, y, _, _ = smooth_problem(5)

    def predict(X, scale):
        return kernel_ridge(X[[0, 0, 1, 2, 2]], y, X[[0, 3]], Matern(nu=nu, length_scale=scale), 0.1)

    assert torch.autograd.gradcheck(predict, tracked(X, 1.3))


def test_memory_grows_no_faster_than_the_rows():
    def peak(rows):
        X, y, Z = tracked(*smooth_problem(rows)[:3])
        tracemalloc.start()
        kernel_ridge(X, y, Z, Gaussian(length_scale=2.0), 1.0).sum().backward()
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(3500)  # loads the compiled code
    assert peak(12_000) < 50e6 + 8e3 * 12_000 < 4 * 12_000**2 / 2


def test_tensors_survive_kernel_algebra():
    X, y, Z, _ = smooth_problem(8, test_rows=3)

    def predict(scale, weight, bias):
        kernel = 0.5 * (weight * Gaussian(length_scale=[scale, 2.0]).on([0, 1]) + Linear() * weight) + bias
        kernel = (weight * kernel * Matern(length_scale=scale)).with_params(k2__nu=2.5)
        return kernel_ridge(X, y, Z, kernel, 0.1)

    inputs = tracked(1.2, 0.7, 0.4)
    torch.testing.assert_close(predict(*inputs), predict(1.2, 0.7, 0.4))
    assert torch.autograd.gradcheck(predict, inputs)


def test_a_kernel_follows_updates_of_its_parameters():
    X, y, Z, _ = smooth_problem(20)
    scale, weight = (torch.nn.Parameter(each) for each in tracked([1.0, 1.0, 1.0], 1.0))
    kernel = weight * Gaussian(length_scale=scale) + Linear()
    optimiser = torch.optim.SGD([scale, weight], lr=1e-3)
    for _ in range(2):
        optimiser.zero_grad()
        kernel_ridge(X, y, Z, kernel, 0.1).square().sum().backward()
        optimiser.step()
    current = weight.item() * Gaussian(length_scale=scale.tolist()) + Linear()
    assert weight.item() != 1 and current != kernel
    expected = KernelRidge(0.1, kernel=current).fit(X, y).predict(Z)
    np.testing.assert_allclose(kernel_ridge(X, y, Z, kernel, 0.1).detach(), expected, atol=1e-10)


def test_missing_derivatives_are_errors():
    X, y, Z, nu = tracked(*smooth_problem(8)[:3], 1.5)
    with pytest.raises(ValueError, match="no gradient in the kernel's nu"):
        kernel_ridge(X, y, Z, Matern(nu=nu), 0.1).sum().backward()
    for loss in (torch.sum, torch.norm):
        with pytest.raises(RuntimeError, match="differentiable only once"):
            torch.autograd.grad(loss(kernel_ridge(X, y, Z, Matern(), 0.1)), X, create_graph=True)


def test_an_overflowed_loss_shows_in_the_gradients():
    X, y, Z = tracked(*smooth_problem(8)[:3])
    (kernel_ridge(X, y, Z, Matern(), 0.1).sum() * np.inf).backward()
    assert X.grad.isnan().all() and y.grad.isnan().all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": torch.ones(4)}, r"X must be \(n, d\)"),
        ({"y": torch.ones(3)}, r"y \(3,\)"),
        ({"X_test": torch.ones(0, 2)}, "X_test is empty"),
        ({"y": torch.full((4,), np.nan)}, "y contains NaN"),
        ({"alpha": -1.0}, "not negative"),
        ({"alpha": [1.0, 2.0]}, "one per output"),
        ({"kernel": "rbf"}, "ridgewise.kernels"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    good = {
        "X": torch.eye(4, 2),
        "y": torch.ones(4),
        "X_test": torch.eye(2),
        "kernel": Gaussian(),
        "alpha": 1,
    }
    with pytest.raises((TypeError, ValueError), match=message):
        kernel_ridge(**good | changes)


@pytest.mark.parametrize("name", ["logistic_penalties", "deep_kernel"])
def test_examples_lower_the_test_loss(name):
    before, after = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"]()
    assert after < 0.8 * before


@pytest.mark.parametrize("alpha", [0.1, [0.1, 0.5]])
def test_row_weights_and_their_gradient_match_the_estimator(alpha):
    X, Y, X_val, Y_val = smooth_problem(30, outputs=2)
    weights = torch.tensor(np.linspace(0.5, 2, 30) * (np.arange(30) % 7 != 2), requires_grad=True)
    ridge = torch.tensor(alpha, dtype=torch.float64, requires_grad=True)
    loss = (kernel_ridge(X, Y, X_val, Matern(), ridge, weights) - torch.tensor(Y_val)).square().mean() / 2
    loss.backward()
    model = KernelRidge(alpha, kernel=Matern()).fit(X, Y, weights.detach().numpy())
    expected = model.hypergradient(X_val, Y_val)
    assert loss.item() == pytest.approx(expected.loss)
    np.testing.assert_allclose(weights.grad, expected.sample_weight, rtol=1e-6)
    np.testing.assert_allclose(ridge.grad, expected.alpha, rtol=1e-6)
    with pytest.raises(ValueError, match="sample_weight must be"):
        kernel_ridge(X, Y, X_val, Matern(), ridge, -weights)
