import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from ridgewise.torch import HypergradientError, hypergradient  # noqa: E402

# One size for the dense Hessian, and one for the matrix-free solver.
each_size = pytest.mark.parametrize("size", [5, 130])


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def shrink(w, penalty):
    return ((w - 1) ** 2 / 2 + penalty * w**2 / 2).sum()


def half_square(w, _):
    return (w**2).sum() / 2


def with_spectrum(values, seed=0):
    basis = torch.linalg.qr(normal(len(values), len(values), seed=seed))[0]
    return basis * torch.as_tensor(values) @ basis.T


def stay(_, w, __):
    return w


@pytest.mark.parametrize("penalty", [0.0, 1e-3, 0.3, 1.0, 20.0, 1e4])
def test_scalar_example(penalty):
    result = hypergradient(shrink, half_square, 0.0, penalty)
    expected = [1 / (1 + penalty), 1 / (2 * (1 + penalty) ** 2), -1 / (1 + penalty) ** 3]
    got = [result.solution.item(), result.value.item(), result.gradient.item()]
    assert got == pytest.approx(expected, rel=1e-12, abs=0)


@each_size
def test_float32_tensors_stay_on_their_device(device, size):
    start = torch.zeros(size, device=device.removeprefix("torch:"))
    with torch.no_grad():
        result = hypergradient(shrink, half_square, start, start + 0.5)
    assert (result.gradient.dtype, result.gradient.device) == (torch.float32, start.device)
    torch.testing.assert_close(result.gradient, start - 1 / 1.5**3)
    assert not start.any()


def test_logistic_regression_with_a_thousand_penalties():
    X, truth = normal(600, 1000) / 10, normal(1000, seed=1)
    y, loss = (X @ truth > 0).double(), torch.nn.functional.binary_cross_entropy_with_logits

    def inner(w, logs):
        return loss(X[:300] @ w, y[:300], reduction="sum") + (logs.exp() * w**2).sum() / 2

    def outer(w, _):
        return loss(X[300:] @ w, y[300:])

    logs = normal(1000, seed=2) - 1
    result = hypergradient(inner, outer, torch.zeros_like(logs), logs)

    def by_dense_newton(logs):
        w = result.solution
        for _ in range(3):
            p = (X[:300] @ w).sigmoid()
            hessian = X[:300].T * (p * (1 - p)) @ X[:300] + logs.exp().diag()
            w = w - torch.linalg.solve(hessian, X[:300].T @ (p - y[:300]) + logs.exp() * w)
        return outer(w, None)

    for direction in (normal(1000, seed=3), normal(1000, seed=4), torch.eye(1000)[7].double()):
        expected = (
            by_dense_newton(logs + 1e-4 * direction) - by_dense_newton(logs - 1e-4 * direction)
        ) / 2e-4
        assert (result.gradient @ direction).item() == pytest.approx(expected.item(), rel=1e-6)


def test_nested_containers_and_direct_dependence():
    def inner(w, hyper):
        return shrink(w["a"], hyper["penalties"][0]) + shrink(w["b"][0], hyper["penalties"][1])

    def outer(w, hyper):
        return (
            half_square(w["a"], None)
            + half_square(w["b"][0], None)
            + 3 * hyper["direct"]
            + hyper["penalties"][0]
        )

    hyper = {"penalties": [1.0, torch.full((2, 3), 3.0).double()], "direct": 2, "unused": 5.0}
    result = hypergradient(inner, outer, {"a": 0.0, "b": (normal(2, 3),)}, hyper)
    expected = {"penalties": [7 / 8, np.full((2, 3), -1 / 64)], "direct": 3.0, "unused": 0.0}
    torch.testing.assert_close(
        result.gradient, torch.utils._pytree.tree_map(lambda x: torch.tensor(np.array(x)), expected)
    )
    assert result.solution["b"][0].shape == (2, 3)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.sampled_from([1, 4, 110]),
    st.integers(0, 99),
    st.booleans(),
    st.booleans(),
    st.sampled_from([1e-12, 1, 1e9]),
)
def test_quadratics_of_any_signature_and_units(size, seed, indefinite, own_solver, units):
    rng = np.random.default_rng(seed)
    H = with_spectrum(rng.uniform(0.1, 5, size) * rng.choice([1, -1 if indefinite else 1], size), seed)
    b = normal(size, seed=seed + 1)
    solver = (lambda _, __, b: torch.linalg.solve(H, b)) if own_solver else None
    result = hypergradient(lambda w, b: units * (w @ H @ w / 2 - b @ w), half_square, 0 * b, b, solver=solver)
    torch.testing.assert_close(result.gradient, torch.linalg.solve(H @ H, b), rtol=1e-8, atol=1e-8)


def test_a_million_unknowns_need_no_matrix():
    penalties = torch.tensor([0.5, 2.0]).double().repeat(500_000)
    result = hypergradient(shrink, half_square, 0 * penalties, penalties, solver=lambda _, __, p: 1 / (1 + p))
    torch.testing.assert_close(result.gradient, -1 / (1 + penalties) ** 3)


@pytest.mark.parametrize(
    ("inner", "start", "hyper", "gradient"),
    [
        (lambda w, h: (w**2 - h) ** 2, 0.1, 4.0, 0.25),  # starts beside a maximum
        (lambda w, h: h * w - w.log(), 0.5, 10.0, -0.01),  # NaN within a step of the start
        (lambda w, h: w.cosh() - h * w, 3.0, 0.0, 1.0),  # the solution is zero
    ],
)
def test_awkward_minima(inner, start, hyper, gradient):
    assert hypergradient(inner, lambda w, _: w, start, hyper).gradient.item() == pytest.approx(
        gradient, rel=1e-9
    )


@each_size
@pytest.mark.parametrize("units", [1e-12, 1.0])
def test_a_point_that_is_not_stationary_is_refused(size, units):
    with pytest.raises(HypergradientError, match="not stationary"):
        hypergradient(
            lambda w, h: units * shrink(w, h), half_square, 0.5 + normal(size) / 1e3, 1.0, solver=stay
        )


@each_size
@pytest.mark.parametrize("solver", [None, stay])
def test_a_singular_hessian_is_refused_even_if_the_adjoint_exists(size, solver):
    H, solution = with_spectrum(np.linspace(0, 1, size)), normal(size)
    with pytest.raises(HypergradientError, match="singular"):
        hypergradient(
            lambda w, h: (w - h) @ H @ (w - h), lambda w, _: (H @ w).sum(), solution, solution, solver=solver
        )


@pytest.mark.parametrize(
    "inner",
    [lambda w, h: w**4 - h * w, lambda w, h: (h + 1) * w, lambda w, h: (h - w).exp(), lambda w, h: h**2],
)
def test_problems_without_an_isolated_minimum_are_refused(inner):
    with pytest.raises(HypergradientError, match=r"singular|not stationary"):
        hypergradient(inner, lambda w, _: w, 0.7, 0.0, max_iter=200)


def test_an_unconverged_adjoint_is_refused():
    penalties = torch.logspace(-2, 3, 200).double()
    with pytest.raises(HypergradientError, match="adjoint solve did not converge"):
        hypergradient(shrink, half_square, 1 / (1 + penalties), penalties, solver=stay, max_iter=3)


@pytest.mark.parametrize(
    ("inner", "outer", "message"),
    [
        (lambda w, h: shrink(w, h.item()), half_square, "inner depends on hyper"),
        (shrink, lambda w, h: half_square(w.detach(), h), "outer depends on w"),
        (shrink, lambda w, h: w + h.detach(), "outer depends on hyper"),
        (shrink, lambda w, h: (w - 9).log(), "outer or its gradient"),
    ],
)
def test_a_broken_graph_is_no_silent_zero(inner, outer, message):
    with pytest.raises(HypergradientError, match=message):
        hypergradient(inner, outer, 0.3, 1.0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w": "zero"}, "w must hold tensors"),
        ({"w": []}, "w is empty"),
        ({"w": torch.zeros(2).half()}, "half precision"),
        ({"hyper": np.nan}, "hyper contains NaN"),
        ({"inner": lambda w, h: w * torch.ones(2)}, "one number"),
        ({"outer": lambda w, h: 1.0}, "must return a tensor"),
        ({"solver": lambda _, w, __: [w]}, "structure"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hypergradient(**{"inner": shrink, "outer": half_square, "w": 0.0, "hyper": 1.0} | changes)
