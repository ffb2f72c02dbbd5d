"""The attributes that PyTorch's layers need in a whole pickled model, and that ours do without."""

from __future__ import annotations

from typing import Any

from .. import nn
from ..nn.modules.conv import _ConvNd


def attributes_for_pytorch(layer: Any) -> dict[str, Any]:
    """What to add to an object's pickled state."""
    if isinstance(layer, _ConvNd):
        return {"_reversed_padding_repeated_twice": layer._reversed_padding_repeated_twice}
    if isinstance(layer, nn.RNNBase):
        return {"_flat_weights": [getattr(layer, name, None) for name in layer._flat_weights_names]}
    if isinstance(layer, nn.TransformerEncoderLayer):
        relu = layer.activation is nn.functional.relu or isinstance(layer.activation, nn.ReLU)
        gelu = layer.activation is nn.functional.gelu or isinstance(layer.activation, nn.GELU)
        return {"activation_relu_or_gelu": 1 if relu else 2 if gelu else 0}
    return {}
