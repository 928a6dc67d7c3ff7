from functools import partial

import numpy as np
import pytest

import riskcert as rc
from riskcert.compression import find_counterexample
from riskcert.errors import InputError, LearnerError, UnsoundError

torch = pytest.importorskip("torch")
nn = torch.nn

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
X = np.random.default_rng(0).normal(size=(300, 16)).round(6)
Y = (X[:, 0] + X[:, 1] > 0).astype(int)


def dense():
    return nn.Sequential(
        nn.Linear(16, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 2)
    )


def convolutional():
    image = nn.Unflatten(1, (1, 4, 4))
    return nn.Sequential(image, nn.Conv2d(1, 32, 3), nn.Conv2d(32, 2, 2), nn.Flatten())


def learner(module=dense, loss=None, rate=0.05, **options):
    options = {"epochs": 5, "refit_epochs": 2, "score_batch_size": 64, **options}
    adam = partial(torch.optim.Adam, lr=rate)
    return rc.learn.TorchLearner(module, loss or nn.CrossEntropyLoss(), adam, **options)


def run(learner, samples=(X[:200], Y[:200]), **options):
    options = {"pretrain_samples": (X[200:], Y[200:]), "batch": 4, "expected_k": None, **options}
    return rc.pick_to_learn(samples, learner.fit, learner.score, **options)


def weights(result):
    return torch.cat([each.detach().cpu().ravel() for each in result.model.parameters()])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("module", [dense, convolutional])
def test_a_replay_on_a_subset_gives_the_same_weights(module, device):
    state = torch.get_rng_state()
    first = run(learner(module, device=device))
    support = first.certificate.support
    rows = np.random.default_rng(0).permutation(np.union1d(support, np.arange(30)))
    again = run(learner(module, device=device), (X[rows], Y[rows]))
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(run(learner(module, device=device), rng=1)))
    assert torch.equal(state, torch.get_rng_state())
    predicted = first.model(torch.tensor(X[:200], dtype=torch.float32, device=device)).argmax(1)
    assert set(np.flatnonzero(predicted.cpu().numpy() != Y[:200])) <= set(support)
    assert 0 < len(support) < 60


@pytest.mark.parametrize("device", DEVICES)
def test_no_counterexample_to_preference_turns_up(device):
    def compress(rows):
        linear = learner(nn.Linear(16, 2), epochs=1, refit_epochs=1, device=device)
        return run(linear, rows).certificate.support

    repeats = np.random.default_rng(0).integers(0, 15, 20)
    assert find_counterexample(compress, (X[repeats], Y[repeats]), tries=20) is None


@pytest.mark.parametrize("device", DEVICES)
def test_tensors_a_property_of_ones_own_and_no_pretraining(device):
    x = torch.tensor(X[:, :1], dtype=torch.float32, device=device)
    line = rc.learn.TorchLearner(
        nn.Linear(1, 1),
        nn.MSELoss(),
        torch.optim.LBFGS,
        violation=lambda outputs, targets: (outputs - targets).abs() - 0.01,
        refit_epochs=1,
        device=device,
    )
    result = rc.pick_to_learn((x, 3 * x + 1), line.fit, line.score)
    assert result.certificate.k == 2
    np.testing.assert_allclose(weights(result), [3, 1], atol=0.01)


def test_weights_that_came_trained_are_drawn_anew_unless_vouched_for():
    trained = run(learner()).model
    expected = weights(run(learner(dense())))
    for module in (trained, lambda: nn.Sequential(*trained)):
        assert torch.equal(weights(run(learner(module))), expected)
    kept = run(learner(trained, trust_pretrained=True, epochs=0), method="holdout").model
    assert kept is not trained
    assert torch.equal(kept[0].weight, trained[0].weight)


def test_weights_that_cannot_be_drawn_anew_are_refused():
    module = nn.Linear(16, 2)
    module.gain = nn.Parameter(torch.ones(1))
    with pytest.raises(UnsoundError, match="its gain anew"):
        run(learner(module))


def test_ties_lone_logits_and_nan_are_judged_as_argmax_would():
    from riskcert.learn.networks import misclassification

    def fails(logits, labels):
        return (~(misclassification(torch.tensor(logits), torch.tensor(labels), 0.0) <= 0)).tolist()

    assert fails([[1.0, 1.0], [1.0, 1.0], [np.nan, 0.0]], [0, 1, 0]) == [False, True, True]
    assert fails([[0.1], [0.0], [-0.1]], [1.0, 1.0, 0.0]) == [False, True, False]


@pytest.mark.parametrize(
    ("last", "loss", "cut"),
    [(nn.Identity(), nn.BCEWithLogitsLoss(), 0), (nn.Sigmoid(), nn.BCELoss(), 0.5)],
)
def test_a_lone_output_is_read_as_its_loss_reads_it(last, loss, cut):
    module, rows = nn.Sequential(nn.Linear(16, 1), last), (X, 1.0 * Y[:, None])
    options = {"pretrain_samples": None, "pretrain": 0.5, "max_picks": 8}
    result = run(learner(module, loss, epochs=30), rows, **options)
    wrong = (result.model(torch.tensor(X).float()).ravel() > cut).numpy() != Y
    assert ((learner(module, loss).score(result.model, rows) > 0) == wrong).all()
    assert result.certificate.risk < 0.3
    with pytest.raises(InputError, match="violation="):
        run(learner(module, nn.MSELoss()), rows, **options)


def test_narrow_labels_and_batch_normalisation_on_one_pick():
    result = run(learner(), (X, Y.astype("int32")), pretrain_samples=None, batch=1, max_picks=2)
    assert result.path.picked == [0, 1, 2]


def test_faults_are_named():
    with pytest.raises(LearnerError, match="round 0, training made weights NaN"):
        run(learner(loss=lambda outputs, _: outputs.sum() * np.nan))
    with pytest.raises(InputError, match="device"):
        learner(device="abacus")
    with pytest.raises(InputError, match="function of the parameters"):
        rc.learn.TorchLearner(dense, nn.MSELoss(), torch.optim.SGD(dense().parameters()))
    with pytest.raises(InputError, match=r"tuple \(X, y\)"):
        run(learner(), X, pretrain_samples=None)


def test_the_switches_for_cuda_are_set_and_put_back():
    from riskcert.learn.networks import _repeatable

    def switches():
        cudnn = torch.backends.cudnn
        return torch.get_deterministic_debug_mode(), cudnn.deterministic, cudnn.allow_tf32

    before = switches()
    with _repeatable(torch.device("cuda")):
        assert switches() == (1, True, False)
    assert switches() == before
