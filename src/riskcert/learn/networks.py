"""Any PyTorch module as a learner for `pick_to_learn`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.errors import InputError, LearnerError, RiskcertError, bad_argument
from riskcert.process import SharedChange
from riskcert.samples.datasets import DatasetRows, is_dataset

try:
    import torch
except ModuleNotFoundError as error:
    raise RiskcertError("TorchLearner needs PyTorch: pip install 'riskcert[torch]'") from error

from torch import Tensor, nn
from torch.utils.data import default_collate

from riskcert.compression.guards.weights import new_network

# A tuple (X, y), or a dataset of such pairs.
LabelledRows = Any
# From row numbers to those rows' inputs and targets, on the device.
Load = Callable[[Tensor], list[Tensor]]
Violation = Callable[[Tensor, Tensor], Tensor]

_ADAM = partial(torch.optim.Adam, lr=1e-3)


def misclassification(outputs: Tensor, targets: Tensor, cut: float | None = None) -> Tensor:
    """Return a score above 0 where the class of the largest output is wrong.

    A single output stands for class 1 if it is above ``cut``, and otherwise for class 0.
    """
    logits = outputs.reshape(len(outputs), -1)
    if logits.shape[1] == 1 and cut is not None:
        logits = torch.cat([torch.full_like(logits, cut), logits], dim=1)
    if logits.shape[1] == 1 or targets.numel() != len(logits):
        raise InputError(
            "The network's outputs, targets and loss do not say what a wrong label is. Pass the "
            "failure, such as violation=lambda outputs, targets: (outputs - targets).abs() - 0.5."
        )
    labels = targets.reshape(len(logits))
    is_true = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    lead = logits.masked_fill(is_true, -torch.inf).amax(1)
    lead -= logits.masked_fill(~is_true, -torch.inf).amax(1)
    # The lead only ranks the rows. It is 0 in a tie, so argmax decides the sign.
    return torch.where(logits.argmax(1) == labels, -1, 1) + lead


class TorchLearner:
    """Trains a network on labelled samples. Pass its ``fit`` and ``score`` to `pick_to_learn`.

    The samples are a tuple ``(X, y)``, or a ``Dataset`` of pairs, which is read in minibatches.
    The ``rng`` of `pick_to_learn` seeds the weights, the order of the rows and dropout.

    Args:
        module: An ``nn.Module``, or a function that builds one. A module is copied and its weights
            and buffers are drawn anew, since it may have been trained on these samples. So is
            whatever a function takes from outside.
        loss: ``loss(outputs, targets)``, one number for a minibatch.
        optimizer: Makes an optimiser from the parameters. The default is Adam at a rate of 0.001.
            Within each fit, the rate falls to 0 along a cosine.
        violation: ``violation(outputs, targets)``, one number for each row, above 0 where the
            property fails. The default is misclassification: by the largest output, or for a lone
            output under a binary cross-entropy loss, by a probability above a half.
        epochs: Passes over the rows in the first fit.
        refit_epochs: Passes in each later round, which starts from the last round's weights.
        batch_size: Rows in a minibatch.
        score_batch_size: Rows that are scored at once.
        device: Where to train and score, such as ``"cuda"``.
        trust_pretrained: Keep the module's weights, and vouch that they come from other data.
    """

    def __init__(
        self,
        module: nn.Module | Callable[[], nn.Module],
        loss: Callable[[Tensor, Tensor], Tensor],
        optimizer: Callable[[Any], torch.optim.Optimizer] = _ADAM,
        *,
        violation: Violation | None = None,
        epochs: int = 50,
        refit_epochs: int = 10,
        batch_size: int = 64,
        score_batch_size: int = 1024,
        device: str | torch.device = "cpu",
        trust_pretrained: bool = False,
    ) -> None:
        if not callable(optimizer):
            allowed = "a function of the parameters, such as lambda p: torch.optim.SGD(p, lr=0.1)"
            raise bad_argument("optimizer", allowed, optimizer)
        self.module = module
        self.loss = loss
        self.optimizer = optimizer
        self.violation = violation or partial(misclassification, cut=_decision_cut(loss))
        self.epochs = bounds.check_count("epochs", epochs)
        self.refit_epochs = bounds.check_count("refit_epochs", refit_epochs)
        self.batch_size = bounds.check_count("batch_size", batch_size, least=1)
        self.score_batch_size = bounds.check_count("score_batch_size", score_batch_size, least=1)
        self.device = _check_device(device)
        self.trust_pretrained = trust_pretrained

    def fit(self, samples: LabelledRows, previous: nn.Module | None) -> nn.Module:
        """Train ``previous`` further in place, or a new network, and return it in eval mode."""
        network = self._new_network() if previous is None else previous
        count, load = _make_loader(samples, network, self.device)
        if count:
            with _repeatable(self.device):
                epochs = self.epochs if previous is None else self.refit_epochs
                self._train(network, count, load, epochs)
        return network.eval()

    def score(self, network: nn.Module, samples: LabelledRows) -> NDArray[np.float64]:
        """Return the violation of each sample."""
        count, load = _make_loader(samples, network, self.device)
        if count == 0:
            return np.empty(0)
        with torch.inference_mode(), _repeatable(self.device):
            minibatches = map(load, torch.split(torch.arange(count), self.score_batch_size))
            scores = [self.violation(network(inputs), targets) for inputs, targets in minibatches]
            return torch.cat(scores).cpu().double().numpy()

    def _new_network(self) -> nn.Module:
        return new_network(self.module, trusted=self.trust_pretrained).to(self.device)

    def _train(self, network: nn.Module, count: int, load: Load, epochs: int) -> None:
        optimizer = self.optimizer(network.train().parameters())
        # Equal parts, since batch normalisation cannot train on a last minibatch of one row.
        parts = -(-count // self.batch_size)
        # With a rate that ends at 0, fewer predictions flip between rounds, and so k is smaller.
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(epochs * parts, 1))

        def loss_with_gradients(inputs: Tensor, targets: Tensor) -> Any:
            optimizer.zero_grad()
            loss = self.loss(network(inputs), targets)
            torch.autograd.backward(loss)
            return loss

        for _ in range(epochs):
            for rows in torch.randperm(count).tensor_split(parts):
                # Batch normalisation needs two rows.
                minibatch = load(rows.repeat(2) if count == 1 else rows)
                optimizer.step(partial(loss_with_gradients, *minibatch))
                schedule.step()
        if not all(weights.isfinite().all() for weights in network.parameters()):
            raise LearnerError("training made weights NaN or infinite. Lower the learning rate.")


def _decision_cut(loss: object) -> float | None:
    """Return the single output that stands for a probability of a half, if the loss tells."""
    functions = nn.functional
    if isinstance(loss, nn.BCEWithLogitsLoss) or loss is functions.binary_cross_entropy_with_logits:
        return 0.0
    return 0.5 if isinstance(loss, nn.BCELoss) or loss is functions.binary_cross_entropy else None


def _make_loader(
    samples: LabelledRows, network: nn.Module, device: torch.device
) -> tuple[int, Load]:
    """Return how many rows there are, and the function that loads some of them."""
    if is_dataset(samples) or isinstance(samples, DatasetRows):

        def load(rows: Tensor) -> list[Tensor]:
            pair = default_collate([samples[row] for row in rows.tolist()])
            return [part.to(device) for part in _as_tensors(pair, network)]

        return len(samples), load
    X, y = _as_tensors(samples if isinstance(samples, tuple) else (), network)
    return len(X), lambda rows: [X[rows].to(device), y[rows].to(device)]


def _as_tensors(samples: LabelledRows, network: nn.Module) -> list[Tensor]:
    if not isinstance(samples, tuple | list) or len(samples) != 2:
        raise InputError("A TorchLearner needs a tuple (X, y), or a Dataset of such pairs.")
    precision = next((weights.dtype for weights in network.parameters()), torch.float32)
    X, y = (
        part if isinstance(part, Tensor) else torch.tensor(np.asarray(part)) for part in samples
    )
    return [
        X.to(precision) if X.is_floating_point() else X,
        y.to(precision if y.is_floating_point() else torch.long),
    ]


def _check_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise bad_argument("device", "one that this PyTorch can use", device) from error


def _repeatable(device: torch.device) -> AbstractContextManager[None]:
    """On CUDA, choose kernels that repeat their results, in full precision whatever the batch."""
    return _repeatable_on_cuda if device.type == "cuda" else nullcontext()


@SharedChange
@contextmanager
def _repeatable_on_cuda() -> Iterator[None]:
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(mode or "warn")
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)
