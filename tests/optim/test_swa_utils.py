"""Weight averaging, against PyTorch's."""

import pytest
from oracle import agree, normal


@pytest.mark.parametrize(
    "options",
    [
        lambda swa: {},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7), "use_buffers": True},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7)},
    ],
)
def test_averaged_model(options):
    def case(torch):
        swa = torch.optim.swa_utils
        model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
        averaged, optimizer = swa.AveragedModel(model, **options(swa)), torch.optim.SGD(model.parameters(), 0.3)
        batches = [torch.tensor(normal(4, 3, seed=seed)) for seed in range(3)]
        for batch in batches:
            optimizer.zero_grad()
            (model(batch) * batch[:, :2]).mean().backward()
            optimizer.step()
            averaged.update_parameters(model)
        before = {name: value.clone() for name, value in averaged.state_dict().items()}
        swa.update_bn(batches, averaged.eval())
        return before, averaged(batches[0]), averaged.state_dict(), averaged.module[1].momentum

    agree(case)


@pytest.mark.parametrize("options", [(0, "cos"), (3, "cos"), (4, "linear")])
def test_swa_schedule(options):
    def case(torch):
        optimizer = torch.optim.SGD([torch.tensor(1.0)], 0.3)
        schedule, rates = torch.optim.swa_utils.SWALR(optimizer, 0.05, *options), []
        for _ in range(7):
            rates.append(schedule.get_last_lr())
            schedule.step()
        return rates, schedule.state_dict()

    agree(case, tol=1e-14)
