"""Fourier transforms against PyTorch."""

import pytest
from oracle import agree, both_raise, check_op, normal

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
    check_op(lambda torch, x: getattr(torch.fft, name + "2")(signal(torch, name, x), (4, 5)), normal(3, 4), grad=False)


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
