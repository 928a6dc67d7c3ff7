"""No trained weight, buffer or attribute reaches the start of a certified fit."""

import copy
import io
import math

import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import UnsoundError

torch = pytest.importorskip("torch")
nn, NeuralNetClassifier = torch.nn, pytest.importorskip("skorch").NeuralNetClassifier
new_network = pytest.importorskip("riskcert.compression.guards.weights").new_network

X = np.random.default_rng(0).normal(size=(120, 60)).astype("f4")
COINS = np.random.default_rng(1).integers(0, 2, 120)
TRAINED = nn.Sequential(nn.Linear(60, 2), nn.BatchNorm1d(2))
TRAINED(torch.tensor(X))


def holding(state, as_buffer):
    layer = nn.Linear(60, 2)
    if as_buffer:
        layer.register_buffer("kept", state, persistent=False)
    else:
        layer.kept = state
    return nn.Sequential(layer)


def written_into_zeros():
    zeros = torch.zeros(X.shape)
    zeros[:] = torch.from_numpy(X)
    return zeros


@pytest.mark.parametrize(
    ("state", "as_buffer"),
    [
        (lambda: torch.tensor(X), True),
        (lambda: torch.from_numpy(X).std(), True),
        (lambda: torch.tensor(COINS), True),
        (lambda: torch.tensor(COINS) > 0, True),
        (lambda: torch.tensor(X)[torch.randperm(50)], True),
        (written_into_zeros, True),
        (lambda: torch.tensor(X), False),
        (lambda: {"bank": [X]}, False),
        (lambda: [TRAINED], False),
    ],
)
def test_state_from_outside_is_refused_unless_vouched_for(state, as_buffer):
    for module in (holding(state(), as_buffer), lambda: holding(state(), as_buffer)):
        with pytest.raises(UnsoundError, match=r"its 0\.kept"):
            new_network(module, trusted=False)
        assert new_network(module, trusted=True)[0].kept is not None


def loaded():
    file, network = io.BytesIO(), nn.Sequential(nn.Linear(60, 2), nn.BatchNorm1d(2))
    torch.save(TRAINED.state_dict(), file)
    network.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    return network


@pytest.mark.parametrize("module", [TRAINED, loaded, lambda: copy.deepcopy(TRAINED)])
def test_copied_and_loaded_weights_are_drawn_anew(module):
    network = new_network(module, trusted=False)
    assert not torch.equal(network[0].weight, TRAINED[0].weight)
    assert not network[1].running_mean.any()
    assert TRAINED[1].running_mean.all()


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        table = torch.zeros(5, 4)
        table[:, ::2] = torch.sin(torch.arange(5)[:, None] * math.e)
        self.register_buffer("positions", table)
        self.register_buffer("mask", torch.ones(5, 5).tril().bool())
        self.register_buffer("means", torch.tensor([0.485, 0.456]))
        self.token = nn.Parameter(torch.full((4,), 0.25))
        self.mixer = nn.Parameter(torch.Tensor(4, 4).normal_())
        self.layers = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2
        )
        self.memory, self.head = nn.LSTM(4, 4), nn.LazyLinear(2)


def test_constants_that_a_builder_computes_are_kept():
    network = new_network(Encoder, trusted=False)
    assert torch.equal(network.positions, Encoder().positions)
    for name in ("layers", "memory"):
        assert all(map(torch.all, map(torch.isfinite, _redrawn(getattr(network, name)))))


def _redrawn(module):
    return new_network(module, trusted=False).parameters()


def test_a_skorch_net_forgets_that_it_was_fitted():
    def net():
        options = {"criterion": nn.CrossEntropyLoss, "train_split": None, "verbose": 0}
        return NeuralNetClassifier(nn.Sequential(nn.Linear(60, 2)), lr=1.0, **options)

    def certified(model, **options):
        return rc.CertifiedClassifier(model, method="holdout", **options).fit(X, COINS).certificate_

    fitted = net().fit(X, COINS)
    before = fitted.predict_proba(X)
    assert certified(fitted).support == certified(net()).support
    assert certified(fitted).risk > 0.5
    assert certified(fitted, trust_frozen=True).k < certified(fitted).k
    np.testing.assert_array_equal(fitted.predict_proba(X), before)


def test_a_skorch_net_whose_class_takes_in_a_trained_module_starts_anew():
    options = {"criterion": nn.CrossEntropyLoss, "train_split": None, "verbose": 0, "lr": 1.0}
    trained = NeuralNetClassifier(nn.Linear(60, 2), max_epochs=50, **options).fit(X, COINS).module_

    class Transfer(nn.Sequential):
        def __init__(self, last):
            super().__init__(trained, last())

    net = NeuralNetClassifier(Transfer, module__last=nn.Identity, max_epochs=1, **options)
    wrapper = rc.CertifiedClassifier(net, method="holdout")
    assert wrapper.fit(X, COINS).certificate_.risk > 0.5
    assert wrapper.set_params(trust_frozen=True).fit(X, COINS).certificate_.risk < 0.5
