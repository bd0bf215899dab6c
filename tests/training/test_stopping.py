import math

import numpy as np
import pytest
import torch
from torch import nn

from noisebound import InputError
from noisebound.training import NoisyEarlyStopping, stopping_epoch


def network():
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))


def feed(stopper, scores):
    """A stand-in for training, which writes the epoch's number into every weight and buffer, in place."""
    for score in scores:
        for value in stopper.model.state_dict().values():
            value.fill_(stopper.epoch + 1)
        if stopper.step(score):
            break


def holds_epoch(model, epoch):
    return all((value == epoch).all() for value in model.state_dict().values())


@pytest.mark.parametrize(
    ("scores", "halted", "kept"),
    [
        ([1, 3, 2, 2, 9], 4, 2),
        ([1, 3, 3, 3, 9], 4, 2),
        ([1, 0, 2, 0, 3, 0, 0, 9], 7, 5),
        ([math.nan, 0, math.nan, math.nan, 9], 4, 2),
        ([1, 2, 1], 3, 2),
    ],
)
def test_it_halts_on_time_and_restores_the_best_weights_and_buffers(scores, halted, kept):
    stopper = NoisyEarlyStopping(network(), patience=2)
    feed(stopper, scores)
    assert holds_epoch(stopper.model, halted)
    stopper.restore()
    assert holds_epoch(stopper.model, kept)
    assert (stopper.best_epoch, stopper.best_accuracy) == (kept, scores[kept - 1])
    assert stopping_epoch(scores, patience=2) == kept


def test_the_kept_epoch_is_the_first_that_its_next_few_do_not_beat():
    rng = np.random.default_rng(0)
    for patience in (1, 3, 10):
        for scores in rng.integers(8, size=(100, 30)) + np.arange(30) // 4:
            first = next(i for i in range(30) if scores[: i + patience + 1].argmax() == i)
            assert stopping_epoch(scores, patience) == first + 1


def test_a_loop_that_carries_on_keeps_the_same_epoch():
    stopper = NoisyEarlyStopping(patience=1)
    assert [stopper.step(score) for score in (2, 1, 9)] == [False, True, True]
    assert stopper.best_epoch == 1


@pytest.mark.parametrize("kind", [float, np.float32, torch.tensor])
@pytest.mark.parametrize("pause", range(7))
def test_a_checkpoint_resumes_from_any_epoch(tmp_path, kind, pause):
    scores = [kind(score) for score in (0.1, 0.2, 0.5, 0.4, 0.5, 0.3, 0.9)]
    before, after = NoisyEarlyStopping(network(), patience=np.int64(3)), NoisyEarlyStopping(network())
    feed(before, scores[:pause])
    torch.save(before.state_dict(), tmp_path / "stopper.pt")
    after.load_state_dict(torch.load(tmp_path / "stopper.pt", weights_only=True))
    feed(after, scores[pause:])
    after.restore()
    assert (after.stopped, after.epoch, after.best_epoch) == (True, 6, 3)
    assert holds_epoch(after.model, 3)


def test_a_state_is_not_changed_by_later_epochs():
    stopper = NoisyEarlyStopping(network())
    feed(stopper, [1])
    state = stopper.state_dict()
    feed(stopper, [2])
    stopper.load_state_dict(state)
    stopper.restore()
    assert holds_epoch(stopper.model, 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: NoisyEarlyStopping(10), "torch.nn.Module, not int"),
        (lambda: NoisyEarlyStopping(patience=0), "patience must be"),
        (lambda: NoisyEarlyStopping().step(torch.ones(3)), "one number"),
        (lambda: NoisyEarlyStopping().step(None), "one number"),
        (lambda: NoisyEarlyStopping(network()).restore(), "no weights were kept"),
        (lambda: NoisyEarlyStopping().load_state_dict(network().state_dict()), "not the state"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
