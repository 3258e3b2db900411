"""What a user would run instead of ccgpu: the fastest float32 SciPy or CuPy found for the same answers.

The `direct` jobs use each library routine as it comes. The `tuned` ones borrow ccgpu's own shortcuts
wherever those make SciPy faster too. Every job takes samples `z` and concepts `c`, one per row.
"""

from collections.abc import Callable
from functools import partial
from math import comb
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

Array = Any
xp: Any = np
EPSILON = 1e-3
GRID = np.linspace(0.5, 1, 101)[:-1]


def use_gpu() -> None:
    global xp
    import cupy

    xp = cupy


def mean(z: Array) -> Array:
    return xp.ones(len(z), z.dtype) @ z / len(z)


def slabs(z: Array) -> list[Array]:
    """Pieces that fit a CPU's cache. They also keep float32 sums of squares accurate."""
    step = 64 if xp is np else len(z)
    return [z[start : start + step] for start in range(0, len(z), step)]


def projected_moments(z: Array, basis: Array) -> tuple[Array, float]:
    """The scatter of z @ basis, and the trace of the scatter of z."""
    centre, projected, total = mean(z), [], 0.0
    for slab in slabs(z):
        centred = slab - centre
        projected.append(centred @ basis)
        total += float(xp.vdot(centred, centred))
    y = xp.concatenate(projected).astype(xp.float64)
    return y.T @ y, total


def kappa(z: Array, c: Array) -> list[float]:
    scatter, total = projected_moments(z, xp.linalg.qr(c.T)[0])
    return [float(xp.trace(scatter)) / total]


def reduced_kappa(loadings: Array, spectrum: Array) -> float:
    basis = xp.linalg.qr(loadings)[0]
    return float((basis**2).sum(1) @ spectrum / spectrum.sum())


def all_axes(z: Array, c: Array) -> tuple[Array, Array]:
    """Eigenvalues of the scatter of centred z, largest first, and the concepts on those axes."""
    scatter = z.T @ z
    # NumPy's eigh would compute in float64.
    spectrum, axes = scipy.linalg.eigh(scatter, driver="evd") if xp is np else xp.linalg.eigh(scatter)
    return spectrum[::-1], (c @ axes).T[::-1]


def tuned_all_axes(z: Array, c: Array) -> tuple[Array, Array]:
    """The same on the smaller side of z, with the reflections applied to the concepts alone."""
    is_wide = len(z) < z.shape[1]
    if xp is not np or min(z.shape) < 3:
        return all_axes(z, c)
    square, carried = (z @ z.T, z @ c.T) if is_wide else (z.T @ z, c.T)
    room = 64 * max(len(square), len(c))
    packed, diagonal, below, taus, _ = lapack.ssytrd(square.T, lower=1, lwork=room, overwrite_a=1)
    carried = np.array(carried, order="F")
    carried[1:] = lapack.sormqr("L", "T", packed[1:, :-1], taus, carried[1:], room)[0]
    spectrum, axes, _ = lapack.sstevd(diagonal, below)
    loadings = axes.T @ carried
    if is_wide:
        loadings /= np.sqrt(spectrum.clip(1e-7 * spectrum[-1]))[:, None]
    return spectrum[::-1], loadings[::-1]


def qr(block: Array) -> Array:
    return xp.linalg.qr(block)[0]


def cholesky_qr(block: Array) -> Array:
    wide = block.astype(xp.float64)
    return (wide @ xp.linalg.inv(xp.linalg.cholesky(wide.T @ wide)).T).astype(block.dtype)


def krylov(
    z: Array, c: Array, start: Array, products: int, orthonormalize: Callable[..., Array]
) -> tuple[Array, Array]:
    """The leading axes by a fixed number of block Krylov products."""
    width, basis, images = start.shape[1], orthonormalize(start), []
    for step in range(products):
        images.append(z @ basis[:, -width:])
        if step < products - 1:
            block = (images[-1].T @ z).T
            for _ in range(2):
                block -= basis @ (basis.T @ block)
            basis = xp.hstack([basis, orthonormalize(block)])
    image = xp.hstack(images)
    spectrum, axes = xp.linalg.eigh(image.T @ image)
    return spectrum[::-1], axes[:, ::-1].T @ (c @ basis).T


def noise(rows: int, columns: int) -> Array:
    return xp.asarray(np.random.default_rng(0).standard_normal((rows, columns), np.float32))


def leading_axes(z: Array, c: Array) -> tuple[Array, Array]:
    if z.shape[1] <= max(1024, 12 * len(c)):
        return all_axes(z, c)
    return krylov(z, c, noise(z.shape[1], 2 * len(c)), 6, qr)


def tuned_leading_axes(z: Array, c: Array) -> tuple[Array, Array]:
    """Starts from the concepts. Five products suffice on a power-law spectrum; nothing checks that."""
    extra = max(len(c) // 2, 4)
    if min(z.shape) <= 20 * (len(c) + extra):
        return tuned_all_axes(z, c)
    return krylov(z, c, xp.hstack([c.T, noise(z.shape[1], extra)]), 5, cholesky_qr)


def tau_star(find_axes: Callable[..., Array], z: Array, c: Array) -> list[float]:
    z = z - mean(z)
    spectrum, loadings = find_axes(z, c)
    k = len(c)
    while k < len(spectrum) and reduced_kappa(loadings[: k + 1], spectrum[: k + 1]) >= 1 - EPSILON:
        k += 1
    return [float(spectrum[:k].sum()) / sum(float(xp.vdot(slab, slab)) for slab in slabs(z))]


def curve(find_axes: Callable[..., Array], z: Array, c: Array) -> list[float]:
    spectrum, loadings = find_axes(z - mean(z), c)
    counts = xp.searchsorted(xp.cumsum(spectrum) / spectrum.sum(), xp.asarray(GRID, z.dtype)) + 1
    return [reduced_kappa(loadings[:k], spectrum[:k]) for k in counts.tolist()]


def shapley(z: Array, c: Array) -> list[float]:
    """Exact, with one batched solve per coalition size."""
    count = len(c)
    basis, r = xp.linalg.qr(c.T)
    scatter, total = projected_moments(z, basis)
    r = r.astype(xp.float64)
    gram, moment = r.T @ r, r.T @ scatter @ r
    members = (xp.arange(1 << count)[:, None] >> xp.arange(count)) & 1 == 1
    sizes, values = members.sum(1), xp.zeros(count)
    for size in range(1, count + 1):
        inside = members[sizes == size]
        index = xp.nonzero(inside)[1].reshape(-1, size)
        block = index[:, :, None], index[:, None, :]
        worth = xp.trace(xp.linalg.solve(gram[block], moment[block]), axis1=1, axis2=2) / total
        values += worth @ inside / (count * comb(count - 1, size - 1))
        if size < count:
            values -= worth @ ~inside / (count * comb(count - 1, size))
    return list(values.tolist())


JOBS: dict[str, dict[str, Callable[[Array, Array], list[float]]]] = {
    "kappa": {"direct": kappa},
    "tau_star": {"direct": partial(tau_star, leading_axes), "tuned": partial(tau_star, tuned_leading_axes)},
    "curve": {"direct": partial(curve, all_axes), "tuned": partial(curve, tuned_all_axes)},
    "shapley_global": {"direct": shapley},
}
