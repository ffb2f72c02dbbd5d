"""Fourier transforms against PyTorch."""

import pytest
from oracle import agree, both_raise, check_op, normal

import torchlike

FAMILIES = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def signal(torch, name, x):
    return x if name in ("rfft", "ihfft") else torch.complex(x, x.flip(0) * 0.5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FAMILIES)
def test_sizes_dimensions_and_norms(name, dtype):
    def case(torch):
        real = torch.tensor(normal(3, 4, 5, dtype=dtype))
        one, two, many = (getattr(torch.fft, name + suffix) for suffix in ("", "2", "n"))
        x = signal(torch, name, real)
        return [
            *[one(x, n, dim, norm) for n, dim, norm in ((None, -1, None), (7, 0, "ortho"), (2, 1, "forward"))],
            *[one(real), one(real.long()), two(x), two(x, (5, -1), (0, 2), "ortho")],
            *[many(x), many(x, (2, 3)), many(x, dim=(2, 0), norm="forward")],
        ]

    agree(case)


@pytest.mark.parametrize("name", FAMILIES)
def test_compiled(name):
    def case(torch, x):
        result = getattr(torch.fft, name + "2")(signal(torch, name, x), (4, 5))
        return torch.view_as_real(result) if result.is_complex() else result

    check_op(case, normal(3, 4))


def test_gradients_pass_through_complex_results():
    def case(torch, x, pairs):
        z, w = torch.fft.rfft(x), torch.view_as_complex(pairs)
        written = torch.zeros(3, 5, dtype=torch.cfloat)
        written[:, :3] = z * w
        written[0] *= 2j
        results = [
            written, z + x[:, :3], 1 - z, -z - w, z / w, z / 2, z**2, z**1.5, (w * 1j).exp(), w.log(), z.conj() @ w.T,
            z.mm(w), z[None].bmm(w[None]), torch.einsum("ab,bc->ac", z, w), torch.cat([z, w]), torch.stack([z, w]),
            z.flip(0).roll(1, 1).clone(), z[[0, 0, 2]], z.masked_fill(x[:, :3] > 0, 0), torch.where(x[:, :3] > 0, z, w),
            z.sum(0), z.mean(1), z.repeat(2, 1), torch.nn.functional.pad(z, (1, 0)), torch.polar(x.abs(), x),
            x.to(torch.cfloat) * z[0, 1], w.angle() + w.abs() * z, (z * 0).abs() + (z * 0).angle() * 0 + z,
        ]  # fmt: skip
        flat = torch.view_as_real(torch.cat([result.flatten() for result in results]))
        return flat, torch.autograd.grad(z.abs().sum(), z, retain_graph=True) if z.requires_grad else None

    check_op(case, normal(3, 4), normal(3, 3, 2, seed=1), tol=1e-4)


def test_other_ops_refuse_complex_gradients():
    with pytest.raises(NotImplementedError, match="tanh: torchlike has no autograd for complex"):
        torchlike.fft.fft(torchlike.ones(2, requires_grad=True)).tanh()


def test_frequencies_and_shifts():
    def case(torch):
        fft, x = torch.fft, torch.tensor(normal(3, 4))
        spaced = [fft.fftfreq(5), fft.fftfreq(4, 0.1, dtype=torch.float64), fft.rfftfreq(5, d=2)]
        return spaced, fft.fftshift(x), fft.ifftshift(x, 0), fft.fft(x, out=torch.empty(0, dtype=torch.cfloat))

    agree(case)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (lambda torch, x: torch.fft.fft(x, 0), "Invalid number of data points"),
        (lambda torch, x: torch.fft.irfft(x[:, :1]), "Invalid number of data points"),
        (lambda torch, x: torch.fft.fft(x, norm="none"), "Invalid normalization mode"),
        (lambda torch, x: torch.fft.fft(x, dim=2), "Dimension out of range"),
        (lambda torch, x: torch.fft.fftn(x, dim=(0, 0)), "must be unique"),
        (lambda torch, x: torch.fft.fftn(x, (2,), (0, 1)), "same length"),
        (lambda torch, x: torch.fft.rfft(x * 1j), "expects a real input"),
        (lambda torch, x: torch.fft.fft(x.half()), "Unsupported dtype"),
    ],
)
def test_bad_arguments(case, phrase):
    both_raise(lambda torch: case(torch, torch.ones(2, 3)), phrase)
