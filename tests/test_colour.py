import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2lab

from facealbedo.core import colour

srgb = st.tuples(*[st.floats(0, 1)] * 3).map(np.array)


@given(srgb)
def test_lab_matches_scikit_image(value):
    assert colour.linear_to_lab(colour.srgb_to_linear(value)) == pytest.approx(rgb2lab(value), abs=2e-3)


@given(srgb)
def test_conversions_invert(value):
    lab = colour.linear_to_lab(colour.srgb_to_linear(value))
    assert colour.linear_to_srgb(colour.lab_to_linear(lab)) == pytest.approx(value, abs=1e-6)


@given(st.floats(0, 100), st.floats(0, 20), st.floats(-30, 40))
def test_lighter_never_has_a_lower_ita(lightness, step, b):
    assert -90 <= colour.ita([lightness, 0, b]) <= colour.ita([lightness + step, 0, b]) <= 90


def test_type_boundaries():
    angles = [55.01, 55, 41, 28, 10, -29.99, -30]
    assert [colour.skin_type(angle) for angle in angles] == ["I", "II", "III", "IV", "V", "V", "VI"]


def test_gradient_is_finite_at_black():
    value = torch.tensor([-0.1, 0.0, 0.5], requires_grad=True)
    (colour.linear_to_srgb(value) + colour.srgb_to_linear(value)).sum().backward()
    assert value.grad.isfinite().all()
