"""For results that are not unique, the part that is. Each view takes the library, the result and the arguments."""


def _unwritten(torch, result, *args, **kwargs):
    return [tuple(result.shape), result.dtype, result.stride() if result.numel() else ()]


def _singular(torch, result, A, *args, **kwargs):
    u, s, vh = result
    count = s.shape[-1]
    return [tuple(u.shape), tuple(vh.shape), s, u[..., :count].abs(), vh[..., :count, :].abs()]


def _old_singular(torch, result, *args, **kwargs):
    return _singular(torch, (result[0], result[1], result[2].mT), *args)


def _hermitian(torch, result, *args, **kwargs):
    return [result[0], result[1].abs()]


_UNWRITTEN = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")

# By entry: what is compared, in words, and the view.
VIEWS = {
    **dict.fromkeys(_UNWRITTEN, ("shape, dtype and strides, since the memory is not written", _unwritten)),
    "linalg.svd": ("singular vectors up to sign, without the arbitrary further columns", _singular),
    "svd": ("singular vectors up to sign, without the arbitrary further columns", _old_singular),
    "svd_lowrank": ("singular vectors up to sign", _old_singular),
    "pca_lowrank": ("singular vectors up to sign", _old_singular),
    "linalg.eigh": ("eigenvectors up to sign", _hermitian),
}
