"""`record_layers` on torch modules."""

import pickle

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import infobottle as ib


class Tangle(nn.Module):
    """Reuses an in-place activation, and has layers that return tuples and images."""

    def __init__(self):
        super().__init__()
        self.relu, self.conv = nn.ReLU(inplace=True), nn.Conv1d(3, 2, 1)
        self.gru = nn.GRU(4, 5, batch_first=True)
        self.head = nn.utils.parametrizations.weight_norm(nn.Linear(10, 1))

    def forward(self, *, x):
        return self.relu(self.head(self.gru(self.relu(self.conv(x)))[0].flatten(1)))


def test_the_recorder_follows_any_module_over_batches():
    torch.manual_seed(0)
    model, x = Tangle(), torch.randn(200, 3, 4)
    with ib.record_layers(model) as layers:
        outputs = torch.cat([model(x=batch) for batch in x.split(64)])
    model(x=x)
    widths = {"input": 12, "conv": 8, "relu": 8, "gru": 10, "head": 1, "relu#2": 1}
    assert [(k, v.shape) for k, v in layers.items()] == [(k, (200, w)) for k, w in widths.items()]
    assert_allclose(layers["conv"], model.conv(x).detach().flatten(1), atol=1e-6)
    assert_array_equal(layers["relu#2"], outputs.detach())
    result = ib.layerwise_information(layers, x[:, 0, 0] + torch.randn(200))
    assert result.names == tuple(widths)
    assert_array_equal(pickle.loads(pickle.dumps(layers))["gru"], layers["gru"])


def test_the_recorder_takes_names_and_always_unhooks():
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 3), nn.Tanh()), nn.Linear(3, 1))
    with ib.record_layers(model, ["1", "0"], include_input=False) as layers:
        model(torch.ones(5, 2))
    assert list(layers) == ["0", "1"]
    with pytest.raises(ValueError, match="names has 'x'"), ib.record_layers(model, ["0", "x"]):
        pass
    with pytest.raises(RuntimeError), ib.record_layers(model):
        model(torch.ones(5, 7))
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())


def test_the_recorder_keeps_a_submodule_named_input_apart():
    model = nn.Sequential()
    model.add_module("input", nn.Linear(2, 3))
    with ib.record_layers(model) as layers:
        model(torch.ones(5, 2))
    assert {name: layer.shape[1] for name, layer in layers.items()} == {"input": 2, "input#2": 3}
