"""The faster matrix products on a processor give what torch's usual ones do."""

from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.models


@pytest.mark.parametrize("shape", [(24,), (5, 24), (3, 5, 24), (2, 3, 5, 24), (0, 24)])
@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("is_strided", [True, False])
def test_a_product_of_any_shape_is_right_to_float32_rounding(torch, shape, has_bias, is_strided):
    from prereg.llm.models.scoring.cpu_products import fast_products

    model = SimpleNamespace(device=torch.device("cpu"), dtype=torch.float32)
    torch.manual_seed(0)
    stride = 2 if is_strided else 1
    inputs = torch.randn(*shape[:-1], 24 * stride)[..., ::stride]
    weight = torch.randn(24, 7 * stride).T[::stride] if is_strided else torch.randn(7, 24)
    bias = torch.randn(7 * stride)[::stride] if has_bias else None
    expected = inputs.double() @ weight.double().T
    if has_bias:
        expected += bias
    with torch.inference_mode(), fast_products(model):
        product = torch.nn.functional.linear(inputs, weight, bias=bias)
    torch.testing.assert_close(product, expected.float())
