"""`record_layers` on torch modules."""

import pickle

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.utils.checkpoint import checkpoint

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


class Bert(nn.Module):
    """A small stand-in for BERT: position embeddings, masked attention, and a loss first."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words, self.places = nn.Embedding(50, 8), nn.Embedding(9, 8)
        block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(block, 2), nn.Linear(8, 3)
        self.eval()

    def forward(self, tokens, attention_mask=None):
        hidden = self.words(tokens) + self.places(torch.arange(tokens.shape[1])[None])
        padding = None if attention_mask is None else attention_mask == 0
        hidden = self.encoder(hidden, src_key_padding_mask=padding)
        return {"loss": hidden.sum(), "logits": self.head(hidden[:, 0])}


TOKENS = torch.randint(1, 50, (21, 9), generator=torch.Generator().manual_seed(0))
LENGTHS = torch.arange(21) * 5 % 7 + 2
MASK = torch.arange(9) < LENGTHS[:, None]
POOLINGS = {"mean": lambda h: h.mean(0), "first": lambda h: h[0], "last": lambda h: h[-1]}


def ragged_batches():
    """Each is cut to its longest sentence, and the last has a single row."""
    for rows in torch.arange(21).split(4):
        longest = LENGTHS[rows].max()
        yield TOKENS[rows, :longest], MASK[rows, :longest].long()


@torch.no_grad()
def one_by_one(model):
    """The last block's output for each sentence alone, which needs no padding."""
    sentences = (tokens[None, :length] for tokens, length in zip(TOKENS, LENGTHS, strict=True))
    embedded = (model.words(one) + model.places.weight[: one.shape[1]] for one in sentences)
    return [model.encoder(one)[0] for one in embedded]


@pytest.mark.filterwarnings("error:record_layers")
@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("how", POOLINGS)
def test_pooling_ragged_batches_matches_each_sentence_alone(how, nested):
    """Without gradients, torch's encoder passes nested tensors between its blocks."""
    model = Bert()
    with torch.set_grad_enabled(not nested), ib.record_layers(model, reduce=how) as layers:
        for tokens, mask in ragged_batches():
            model(tokens, mask)
    expected = torch.stack([POOLINGS[how](one) for one in one_by_one(model)])
    assert_allclose(layers["encoder.layers.1.norm2"], expected, atol=1e-5)
    assert {len(layer) for layer in layers.values()} == {21}
    assert "places" not in layers
    with pytest.raises(KeyError, match="put out 1 rows for a batch of 4"):
        layers["places"]


@pytest.mark.parametrize("mask", [MASK, MASK.numpy(), "attention_mask", lambda _, mask: mask])
def test_a_mask_stacks_ragged_batches_with_zeros_for_padding(mask):
    model = Bert()
    with ib.record_layers(model, "encoder.layers.*", mask=mask) as layers:
        for batch in ragged_batches():
            model(*batch)
    assert list(layers) == ["input", "encoder.layers.0", "encoder.layers.1"]
    expected = nn.utils.rnn.pad_sequence(one_by_one(model), batch_first=True).flatten(1)
    assert_allclose(layers["encoder.layers.1"], expected, atol=1e-5)
    assert_array_equal(layers["input"], (TOKENS * MASK)[:, :8])


def test_ragged_batches_need_pooling_or_a_mask():
    model = Bert()
    with ib.record_layers(model, "words") as flat, ib.record_layers(model, reduce="mean") as pooled:
        model(TOKENS[:, :4])
        model(TOKENS)
    with pytest.raises(ValueError, match="reduce='mean'"):
        flat["words"]
    assert {len(layer) for layer in pooled.values()} == {42}


def test_pooling_left_padding_by_a_function_and_without_the_mask():
    model, mask = Bert(), MASK.flip(1)
    words = model.words(TOKENS).detach()
    for options, expected in [
        ({"reduce": "first"}, words[torch.arange(21), 9 - LENGTHS]),
        ({"reduce": "last"}, words[:, -1]),
        ({"reduce": "mean", "mask": False}, words.mean(1)),
        ({"reduce": lambda h: h.sum(1)}, (words * mask[..., None]).sum(1)),
    ]:
        with ib.record_layers(model, ["words", "head"], **options) as layers:
            logits = model(TOKENS, attention_mask=mask)["logits"]
        assert_allclose(layers["words"], expected, atol=1e-6)
        assert_array_equal(layers["head"], logits.detach())


@pytest.mark.parametrize(("convolution", "size"), [(nn.Conv1d, (6,)), (nn.Conv2d, (6, 6))])
def test_pooling_keeps_the_channels(convolution, size):
    model, x = nn.Sequential(convolution(3, 6, 1), nn.ReLU()), torch.randn(5, 3, *size)
    with ib.record_layers(model, reduce="mean") as layers:
        output = model(x).detach()
    assert_allclose(layers["1"], output.flatten(2).mean(2), atol=1e-6)
    assert_allclose(layers["input"], x.flatten(2).mean(2), atol=1e-6)


def test_pooling_follows_the_channels_through_layer_norms():
    class ChannelNorm(nn.LayerNorm):
        def forward(self, x):
            return super().forward(x.movedim(1, -1)).movedim(-1, 1)

    for model, shape in [
        (nn.Sequential(nn.Conv2d(3, 3, 1), ChannelNorm(3), nn.ReLU()), (5, 3, 4, 4)),
        (nn.Sequential(nn.LayerNorm(3), nn.ReLU()), (5, 4, 4, 3)),
    ]:
        with ib.record_layers(model, reduce="mean") as layers:
            model(torch.randn(shape))
        assert {layer.shape for layer in layers.values()} == {(5, 3)}


def test_a_mask_finds_the_tokens_of_a_convolution():
    model, x = nn.Conv1d(2, 9, 1), torch.randn(21, 2, 9)
    totals = (model(x).detach() * MASK[:, None]).sum(2)
    for reduce, expected in [("mean", totals / LENGTHS[:, None]), (lambda h: h.sum(2), totals)]:
        with ib.record_layers(model, reduce=reduce, mask=MASK) as layers:
            model(x)
        assert_allclose(layers["output"], expected, atol=1e-6)


def test_a_decoder_is_pooled_over_its_own_tokens():
    model = nn.Transformer(8, 2, 1, 1, 16, dropout=0, batch_first=True)
    source, target = torch.randn(2, 21, 9, 8)
    with ib.record_layers(model, "decoder", reduce="mean") as layers:
        output = model(source, target, src_key_padding_mask=~MASK).detach()
    assert_allclose(layers["decoder"], output.mean(1), atol=1e-6)


def test_a_sequence_first_model_gives_a_row_for_each_sample():
    model, x = nn.TransformerEncoderLayer(8, 2, 16).eval(), torch.randn(5, 5, 8)
    with ib.record_layers(model, reduce="mean") as layers:
        output = model(x).detach()
    assert_allclose(layers["norm2"], output.mean(0), atol=1e-6)
    model = nn.Sequential(nn.Embedding(50, 4), nn.GRU(4, 3))
    with ib.record_layers(model, batch_first=False) as layers:
        output = model(TOKENS.T)[0].detach()
    assert_array_equal(layers["1"], output.transpose(0, 1).flatten(1))
    assert_array_equal(layers["input"], TOKENS)


def test_a_packed_sequence_is_pooled_in_the_order_of_its_rows():
    model, x = nn.GRU(2, 3), torch.randn(21, 9, 2)
    packed = nn.utils.rnn.pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False)
    with ib.record_layers(model, reduce="last") as layers:
        final_state = model(packed)[1][0].detach()
    assert_array_equal(layers["output"], final_state)


class Shared(nn.Module):
    """Runs one module twice, through a function that may checkpoint it."""

    def __init__(self, run=lambda module, x: module(x)):
        super().__init__()
        self.first, self.block, self.run = nn.Linear(2, 4), nn.Linear(4, 4), run
        self.alias = self.block

    def forward(self, x):
        return self.run(self.alias, self.run(self.block, self.first(x)))


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_doubles_no_rows(reentrant):
    model = Shared(lambda module, x: checkpoint(module, x, use_reentrant=reentrant))
    with ib.record_layers(model) as layers:
        for _ in range(2):
            (output := model(torch.randn(5, 2))).sum().backward()
    assert {name: len(layer) for name, layer in layers.items()} == dict.fromkeys(
        ["input", "first", "block", "block#2"], 10
    )
    assert_array_equal(layers["block#2"][5:], output.detach())


def test_calling_forward_itself_doubles_no_rows():
    model = Shared()
    with ib.record_layers(model, "block") as layers:
        outputs = torch.cat([model.forward(torch.randn(5, 2)) for _ in range(3)])
    assert list(layers) == ["block", "block#2"]
    assert_array_equal(layers["block#2"], outputs.detach())


def test_a_compiled_model_keeps_its_names_and_its_graph():
    graphs = []
    model, x = Shared(), torch.randn(5, 2)
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    expected = compiled(x).detach()
    for recorded in compiled, model:
        with ib.record_layers(recorded) as layers:
            compiled(x)
        assert list(layers) == ["input", "first", "block", "block#2"]
        assert_array_equal(layers["block#2"], expected)
    compiled(x)
    assert len(graphs) == 1


def test_a_pass_that_raises_leaves_no_rows():
    model = nn.Sequential(nn.Tanh(), nn.Linear(2, 3))
    with ib.record_layers(model) as layers:
        with pytest.raises(RuntimeError):
            model(torch.ones(4, 7))
        model(torch.ones(5, 2))
    assert [len(layer) for layer in layers.values()] == [5, 5, 5]


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (lambda module, x: module(x) if len(x) == 5 else x, "ran for some batches"),
        (lambda module, x: module(x.repeat(2, 1))[: len(x)], "put out 10 rows for a batch of 5"),
    ],
)
def test_missing_or_doubled_rows_are_reported(run, reason):
    model = Shared(run)

    def record(names):
        with ib.record_layers(model, names) as layers:
            model(torch.ones(5, 2))
            model(torch.ones(3, 2))
        return layers

    with pytest.warns(UserWarning, match=f"skipped 'block'.*{reason}"):
        assert list(record(None)) == ["input", "first"]
    with pytest.raises(ValueError, match=f"'block' cannot be recorded: it {reason}"):
        record(["block"])


def test_an_input_that_is_not_one_row_a_sample():
    model = nn.EmbeddingBag(50, 4)
    with ib.record_layers(model, include_input=False) as layers:
        model(torch.arange(30), torch.arange(0, 30, 10))
    assert layers["output"].shape == (3, 4)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", ["words", "encoder", "head"]),
        ("*.norm2", ["encoder.layers.0.norm2", "encoder.layers.1.norm2"]),
        ("encoder.*", ["encoder.layers.0", "encoder.layers.1"]),
    ],
)
def test_patterns(pattern, expected):
    model = Bert()
    with ib.record_layers(model, pattern, include_input=False) as layers:
        model(TOKENS)
    assert list(layers) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": "alias"}, "same module as 'block'"),
        ({"names": "*.relu"}, "no submodule"),
        ({"reduce": "sum"}, "reduce is 'sum'"),
        ({"reduce": torch.sum}, "reduce must return"),
        ({"mask": "lengths"}, "no such argument"),
        ({"mask": torch.ones(4, 3)}, "must cover every batch"),
        ({"mask": torch.ones(6, 3)}, "mask has 6 rows, but the model ran 5"),
        ({"mask": torch.eye(5), "reduce": "mean", "names": "first"}, "does not fit"),
    ],
)
def test_bad_options(options, message):
    model = Shared()
    with pytest.raises(ValueError, match=message), ib.record_layers(model, **options):
        model(torch.ones(5, 3, 2))
