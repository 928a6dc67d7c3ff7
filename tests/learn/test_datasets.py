"""PyTorch datasets, whose rows are loaded only as they are needed."""

import weakref

import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import InputError, UnsoundError
from tests.learn.test_networks import X, Y, learner, run, weights

torch = pytest.importorskip("torch")
nn = torch.nn


class Files(torch.utils.data.Dataset):
    """Makes each input anew, and counts how many are alive at once."""

    def __init__(self, rows=slice(None), noise=0.0):
        self.X, self.Y, self.noise = X[rows], Y[rows], noise
        self.alive = self.most = 0

    def __len__(self):
        return len(self.X)

    def __getitem__(self, index):
        inputs = torch.tensor(self.X[index])
        self.alive += 1
        self.most = max(self.most, self.alive)
        weakref.finalize(inputs, self._released)
        return inputs.add_(self.noise * torch.rand(1)) if self.noise else inputs, int(self.Y[index])

    def _released(self):
        self.alive -= 1


def test_a_dataset_gives_what_its_arrays_give_and_holds_one_minibatch():
    counted, given = Files(slice(200)), Files(slice(200, None))
    small = learner(batch_size=16, score_batch_size=16)
    lazy, eager = run(small, counted, pretrain_samples=given), run(small)
    assert lazy.certificate.support == eager.certificate.support
    assert torch.equal(weights(lazy), weights(eager))
    assert max(counted.most, given.most) <= 16
    fresh = torch.utils.data.Subset(Files(), range(50, 250))
    assert lazy.validate(fresh).count == eager.validate((X[50:250], Y[50:250])).count


@pytest.mark.parametrize("groups", [None, np.arange(300) // 2])
def test_a_dataset_sorted_by_label_is_split_at_random(groups):
    files = Files(np.argsort(Y, kind="stable"))
    options = {"pretrain_samples": None, "pretrain": 0.5, "max_picks": 8, "expected_k": "auto"}
    result = run(learner(), files, groups=groups, **options)
    assert result.certificate.n == (150 if groups is None else 75)
    assert np.mean(learner().score(result.model, files) > 0) < result.certificate.risk < 0.5


def test_a_fit_of_ones_own_gets_a_dataset_for_a_loader():
    def firsts(rows):
        return torch.cat(
            [
                torch.empty(0),
                *(x[:, 0] for x, _ in torch.utils.data.DataLoader(rows, batch_size=50)),
            ]
        )

    def fit(rows, _):
        return max(firsts(rows).tolist(), default=-9.0)

    result = rc.pick_to_learn(Files(), fit, lambda top, rows: firsts(rows) - top)
    assert result.certificate.support == [X[:, 0].argmax()]


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter([])


def test_what_cannot_be_counted_is_refused():
    with pytest.raises(UnsoundError, match="random augmentation"):
        run(learner(), Files(noise=0.1), pretrain_samples=None)
    for samples in (Stream(), torch.utils.data.DataLoader(Files())):
        with pytest.raises(InputError, match="__getitem__ and __len__"):
            run(learner(nn.Linear(16, 2)), samples, pretrain_samples=None)
