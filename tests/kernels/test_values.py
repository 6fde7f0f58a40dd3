import dataclasses

import numpy as np
import pytest
from reference import KERNELS, SEMIDEFINITE, smooth_problem

from ridgewise import KernelRidge
from ridgewise.kernels import Gaussian, Linear, Matern, Periodic, Polynomial, Sigmoid, Subset, Sum, Warped


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_knows_whether_it_is_semidefinite(name):
    X = smooth_problem(60)[0]
    spectrum = np.linalg.eigvalsh(KERNELS[name](X))
    assert (
        KERNELS[name].positive_semidefinite == (name in SEMIDEFINITE) == (spectrum[0] > -1e-11 * spectrum[-1])
    )


def test_one_indefinite_part_makes_the_whole_unknown():
    assert not (Gaussian() * (Linear() + Sigmoid().on([0]))).positive_semidefinite
    assert not Polynomial(coef0=-1).positive_semidefinite


def test_kernels_are_immutable_and_own_their_arrays():
    scales = np.array([1.0, 2.0])
    kernel = Gaussian(length_scale=scales)
    scales[0] = 9
    assert kernel == Gaussian(length_scale=[1, 2])
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.length_scale = 3
    with pytest.raises(ValueError, match="read-only"):
        kernel.length_scale[0] = 3


def test_nested_parameters_have_paths():
    kernel = np.float64(2) * Gaussian() + Matern().on([1])
    changed = kernel.with_params(k2__kernel__nu=0.5, k1=Linear(), weights=[3, 4])
    assert changed == Sum(kernels=(Linear(), Subset(kernel=Matern(nu=0.5), columns=[1])), weights=[3, 4])
    assert kernel.get_params()["k2__kernel__nu"] == 1.5
    with pytest.raises(ValueError, match="no parameter 'k3__nu'"):
        kernel.with_params(k3__nu=0.5)


def test_a_periodic_kernel_keeps_the_phase_of_timestamps():
    seconds = 1.79e9 + 86400 * np.arange(5.0)[:, None] * 1000
    np.testing.assert_allclose(Periodic(period=86400)(seconds), 1, atol=1e-15)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gaussian(length_scale=0), "finite and positive"),
        (lambda: Gaussian(length_scale=[[1]]), "a number or a vector"),
        (lambda: Matern(nu=2), "0.5, 1.5 or 2.5"),
        (lambda: -1 * Gaussian(), "not negative"),
        (lambda: Gaussian().on([0, 0]), "distinct positions"),
        (lambda: Warped(kernel=Linear(), knots=[[1, 0]], values=[[0, 1]]), "must increase"),
        (lambda: KernelRidge(kernel=Gaussian(length_scale=[1, 2])).fit(np.eye(3), [1, 2, 3]), "2 values"),
        (lambda: KernelRidge(kernel=Gaussian().on([5])).fit(np.eye(3), [1, 2, 3]), "has 3 features"),
    ],
)
def test_bad_parameters_name_their_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
