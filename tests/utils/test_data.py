"""Datasets, samplers, collation and loading in the main process."""

import collections

import numpy as np
import pytest
from oracle import agree, both_raise, normal, on_device

import torchlike

Point = collections.namedtuple("Point", "x y")


def pairs(torch, count=11):
    return torch.utils.data.TensorDataset(torch.tensor(normal(count, 3))[:, 1:], torch.arange(count))


def stream(torch, count=7):
    class Counting(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(count))

        def __len__(self):
            return count

    return Counting()


def shifted(torch, base, *args):
    class Shifted(base):
        def __getitem__(self, index):
            return super().__getitem__(index)[1] + 100

        def __getitems__(self, indices):
            return [self[index] for index in indices]

    return Shifted(*args)


LOADERS = {
    "plain": lambda t, d, g: d.DataLoader(pairs(t), 4),
    "shuffled": lambda t, d, g: d.DataLoader(pairs(t), 4, shuffle=True, drop_last=True),
    "own generator": lambda t, d, g: d.DataLoader(pairs(t), 4, shuffle=True, generator=g),
    "unbatched": lambda t, d, g: d.DataLoader(pairs(t, 3), None, shuffle=True),
    "replacement": lambda t, d, g: d.DataLoader(pairs(t), 16, sampler=d.RandomSampler(range(11), True, 70, g)),
    "oversampled": lambda t, d, g: d.DataLoader(pairs(t), 8, sampler=d.RandomSampler(range(11), num_samples=25)),
    "subset sampler": lambda t, d, g: d.DataLoader(pairs(t), 2, sampler=d.SubsetRandomSampler(t.tensor([1, 5, 7]))),
    "weighted": lambda t, d, g: d.DataLoader(pairs(t), 4, sampler=d.WeightedRandomSampler([0.1, 2, 1, 0], 9)),
    "distributed": lambda t, d, g: d.DataLoader(pairs(t), 2, sampler=d.DistributedSampler(range(11), 3, 2, seed=4)),
    "batch sampler": lambda t, d, g: d.DataLoader(pairs(t), batch_sampler=[[3, -1], [0], (4, 4)]),
    "whole batches": lambda t, d, g: d.DataLoader(pairs(t), None, sampler=d.BatchSampler(range(5), 2, False)),
    "split": lambda t, d, g: d.DataLoader(d.random_split(pairs(t), [0.5, 0.3, 0.2], g)[1], 2, shuffle=True),
    "nested subsets": lambda t, d, g: d.DataLoader(d.Subset(d.Subset(pairs(t), t.randperm(11)), np.arange(5)), 3),
    "overridden": lambda t, d, g: d.DataLoader(shifted(t, d.TensorDataset, *pairs(t).tensors), 5),
    "overridden subset": lambda t, d, g: d.DataLoader(shifted(t, d.Subset, pairs(t), [4, 2, 9]), 2),
    "concatenated": lambda t, d, g: d.DataLoader(pairs(t, 3) + pairs(t, 4), 5, shuffle=True),
    "stacked": lambda t, d, g: d.DataLoader(d.StackDataset(a=pairs(t, 3), b=["x", "y", "z"]), 2),
    "bare tensor": lambda t, d, g: d.DataLoader(t.arange(5.0), 2, collate_fn=lambda rows: sum(rows)),
    "computed": lambda t, d, g: d.DataLoader(d.TensorDataset(on_device(t.arange(5.0))), 2, shuffle=True),
    "with history": lambda t, d, g: d.DataLoader(d.TensorDataset(t.ones(3, 2, requires_grad=True)), 2),
    "stream": lambda t, d, g: d.DataLoader(stream(t), 3, drop_last=True),
    "chained": lambda t, d, g: d.DataLoader(stream(t, 2) + stream(t, 3), 2),
    "unbatched stream": lambda t, d, g: d.DataLoader(stream(t, 2), None),
}


@pytest.mark.parametrize("name", LOADERS)
def test_two_epochs_and_the_random_stream_after(name):
    def case(torch):
        generator = torch.Generator().manual_seed(5)
        loader = LOADERS[name](torch, torch.utils.data, generator)
        return list(loader), list(loader), len(loader), torch.rand(2), torch.rand(2, generator=generator)

    agree(case)


def test_random_sizes_agree():
    def case(torch, size, batch_size, drop_last):
        loader = torch.utils.data.DataLoader(pairs(torch, size), batch_size, shuffle=True, drop_last=drop_last)
        return [(batch, torch.rand(1)) for batch in loader], len(loader)

    for size, batch_size, parity in np.random.default_rng(0).integers(1, 20, (20, 3)).tolist():
        agree(case, size, batch_size, bool(parity % 2))


@pytest.mark.parametrize(
    "sample",
    [
        1, 1.5, True, "a", np.float32(2), np.int16(2), np.float64(1), np.ones((2, 1), "float32"), np.array(3),
        (1, "a", [2.0, np.zeros(2)]), {"a": 1, "b": {"c": (1, 2)}}, Point(1, np.ones(2)),
        collections.OrderedDict(b=1, a=2), range(2),
    ],
    ids=repr,
)  # fmt: skip
def test_collation_keeps_structure(sample):
    def case(torch):
        results = torch.utils.data.default_collate([sample, sample]), torch.utils.data.default_convert(sample)
        return results, [type(result).__name__ for result in results]

    agree(case)


MISTAKES = {
    "equal size": lambda t, d: d.default_collate([np.ones(2), np.ones(3)]),
    "should be of equal size": lambda t, d: d.default_collate([[1], [1, 2]]),
    "batch must contain tensors": lambda t, d: d.default_collate([None]),
    "Size mismatch between tensors": lambda t, d: d.TensorDataset(t.ones(2), t.ones(3)),
    "Sum of input lengths": lambda t, d: d.random_split(range(5), [2, 2]),
    "mutually exclusive with shuffle": lambda t, d: d.DataLoader([1], shuffle=True, sampler=[0]),
    "batch_sampler option is mutually exclusive": lambda t, d: d.DataLoader([1], 2, batch_sampler=[[0]]),
    "expected unspecified shuffle": lambda t, d: d.DataLoader(stream(t), shuffle=True),
    "batch_size should be a positive integer": lambda t, d: d.DataLoader([1], 0),
    "num_samples should be a positive integer": lambda t, d: d.DataLoader([], shuffle=True),
    "needs num_workers > 0": lambda t, d: d.DataLoader([1], persistent_workers=True),
    "prefetch_factor option": lambda t, d: d.DataLoader([1], prefetch_factor=2),
    "should not be set after": lambda t, d: setattr(d.DataLoader([1]), "batch_size", 2),
    "out of bounds": lambda t, d: list(d.DataLoader(pairs(t), sampler=[11])),
}


@pytest.mark.parametrize("phrase", MISTAKES)
def test_mistakes(phrase):
    both_raise(lambda torch: MISTAKES[phrase](torch, torch.utils.data), phrase)


def test_a_batch_is_a_copy():
    def case(torch):
        dataset = pairs(torch, 2)
        next(iter(torch.utils.data.DataLoader(dataset, 2)))[0].zero_()
        return dataset.tensors

    agree(case)


def test_transforms_run_no_program():
    rows = on_device(torchlike.ones(4, 70_000))
    before = dict(torchlike.stats())
    loader = torchlike.utils.data.DataLoader(rows, 2, collate_fn=lambda batch: torchlike.stack(batch).exp() * 0)
    assert [batch.sum().item() for batch in loader] == [0, 0]
    assert dict(torchlike.stats()) == before
