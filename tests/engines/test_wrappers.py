import numpy as np
import pytest
from reference import KERNELS, always_compiled, gram, smooth_problem

from ridgewise import KernelRidge
from ridgewise.engines import Engine, KernelOperator, MatrixOperator, Weights
from ridgewise.engines.compiled import sweeps
from ridgewise.engines.forwarding import ForwardingOperator
from ridgewise.engines.stored import StoredOperator
from ridgewise.kernels import Gaussian, Matern
from ridgewise.kernels.base import Opaque

X, Y, Z, Y_TEST = smooth_problem(600, outputs=2)
LEFT, RIGHT = np.random.default_rng(0).normal(size=(2, 600, 2))
WRAPPED = {
    "warped": KERNELS["warped"],
    "periodic": KERNELS["periodic"],
    "subset": Matern().on([0, 2]),
    "scaled": 2.5 * KERNELS["warped"],
}


@pytest.mark.parametrize("kernel", WRAPPED.values(), ids=WRAPPED)
def test_a_wrapped_kernel_takes_the_fused_nystrom_pass(kernel, monkeypatch):
    monkeypatch.delattr(sweeps, "blocks")  # so that no tile can be formed
    K, V, weights = gram(kernel, X, Z), RIGHT[: len(Z)], X[:, 0]
    with always_compiled() as engine:
        got = engine.operator(kernel, X, Z).normal_product(V, weights, Y)
    np.testing.assert_allclose(got, K.T @ (weights[:, None] * (K @ V - Y)), rtol=1e-11)


def test_every_method_of_an_operator_is_forwarded():
    public = {name for name in dir(KernelOperator) if not name.startswith("_")}
    # These only cut up and add up the work of the others.
    generic = {"stripe_height", "stripes", "tiles_of", "sum_stripes", "transposed"}
    wrapper = ForwardingOperator(Engine().operator(Matern(), X))
    assert public - generic - {*vars(ForwardingOperator), *vars(wrapper)} == set()


def spread(operator):
    return pytest.importorskip("ridgewise.engines.cluster.products").SpreadOperator(None, operator)


@pytest.mark.parametrize("wrap", [lambda inner: StoredOperator(inner, 256), spread], ids=["stored", "spread"])
def test_stored_and_spread_operators_keep_gradients_and_new_points(wrap):
    kernel, W = Gaussian(length_scale=1.3), LEFT @ RIGHT.T
    K = gram(kernel, X, X)
    with Engine(repeats=0) as engine:
        operator = wrap(engine.operator(kernel, X))
        gradient = operator.contract(Weights.symmetrised(LEFT, RIGHT))
        np.testing.assert_allclose(operator.cross(Z).block(), gram(kernel, Z, X), atol=1e-13)
    assert gradient.value == pytest.approx((W * K).sum())
    assert gradient.parameters == {"length_scale": pytest.approx((W * K * np.log(K)).sum() * -2 / 1.3)}


def test_precomputed_and_callable_kernels_contract_to_the_right_value():
    K, cross = gram(Matern(), X, X), gram(Matern(), Z, X)
    with Engine(repeats=0) as engine:
        matrix, opaque = MatrixOperator(engine, K), engine.operator(Opaque(function=Matern()), X)
        for own, other in [(matrix, matrix.cross(cross)), (opaque, opaque.cross(Z))]:
            assert own.contract(Weights.symmetrised(LEFT, RIGHT)).value == pytest.approx(
                np.vdot(LEFT, K @ RIGHT)
            )
            assert other.contract(Weights(cross)).value == pytest.approx((cross**2).sum())


def test_a_callable_in_a_sum_gets_the_gradient_of_its_weight():
    kernel = 2 * Opaque(function=Matern()) + Gaussian()
    with Engine(repeats=0) as engine:
        gradient = engine.operator(kernel, X).contract(Weights.symmetrised(LEFT, RIGHT))
    expected = [np.vdot(LEFT, gram(part, X, X) @ RIGHT) for part in (Matern(), Gaussian())]
    np.testing.assert_allclose(gradient.parameters["weights"], expected)


def test_a_callable_is_not_run_for_a_value_that_nobody_reads():
    operator = Engine().operator(Opaque(function=lambda *_: pytest.fail("It was run.")), X)
    assert operator.contract(Weights.symmetrised(LEFT, RIGHT)).parameters == {}


@pytest.mark.parametrize("precomputed", [True, False])
def test_precomputed_and_callable_kernels_have_the_hypergradient_of_alpha(precomputed):
    kernel, train, y = Matern(), X[:30], Y[:30, 0]
    expected = KernelRidge(0.1, kernel=kernel).fit(train, y).hypergradient(Z, Y_TEST[:, 0])
    if precomputed:
        model, test = KernelRidge(0.1, kernel="precomputed").fit(kernel(train), y), kernel(Z, train)
    else:
        model, test = KernelRidge(0.1, kernel=lambda x, z: kernel(x, z).item()).fit(train, y), Z
    assert model.hypergradient(test, Y_TEST[:, 0]).alpha == pytest.approx(expected.alpha)
