"""The nearest thing that works, for the functions, methods and keywords of NumPy that kernels lack."""

INSTEAD: dict[str, str] = {
    "np.append(a, b)": "np.concatenate((a, b))",
    "np.argpartition(a, k)": "np.argsort(a)",
    "np.argwhere(a)": "np.arange(len(a))[a != 0][:, None]",
    "np.average(a, weights=b)": "(a * b).sum() / b.sum()",
    "np.broadcast_to(a, (k, len(a)))": "np.full((k, len(a)), a)",
    "np.column_stack((a, b))": "np.stack((a, b), axis=1)",
    "np.compress(b > 0, a)": "a[b > 0]",
    "np.concat((a, b))": "np.concatenate((a, b))",
    "np.cumulative_sum(a)": "np.cumsum(a)",
    "np.delete(a, k)": "np.concatenate((a[:k], a[k + 1 :]))",
    "np.diagonal(m)": "np.diag(m)",
    "np.digitize(b, np.sort(a))": 'np.searchsorted(np.sort(a), b, side="right")',
    "np.einsum('ij,j', m, a)": "(m * a).sum(axis=1)",
    "np.expand_dims(a, 0)": "a[None]",
    "np.flatnonzero(a)": "np.arange(len(a))[a != 0]",
    "np.flip(a)": "a[::-1]",
    "np.fliplr(m)": "m[:, ::-1]",
    "np.flipud(m)": "m[::-1]",
    "np.hstack((a, b))": "np.concatenate((a, b))",
    "np.inner(a, b)": "a @ b",
    "np.isin(a, b)": "(a[:, None] == b).any(axis=1)",
    "np.kron(a, b)": "np.outer(a, b).ravel()",
    "np.moveaxis(m, 0, 1)": "m.transpose(1, 0)",
    "np.ndim(a)": "a.ndim",
    "np.nonzero(a)": "(np.arange(len(a))[a != 0],)",
    "np.pad(a, k)": "np.concatenate((np.zeros(k, a.dtype), a, np.zeros(k, a.dtype)))",
    "np.partition(a, k)": "np.sort(a)",
    "np.percentile(a, 25)": "np.interp(0.25 * (len(a) - 1), np.arange(len(a)), np.sort(a))",
    "np.ptp(a)": "a.max() - a.min()",
    "np.quantile(a, 0.25)": "np.interp(0.25 * (len(a) - 1), np.arange(len(a)), np.sort(a))",
    "np.repeat(a, k)": "a[np.arange(k * len(a)) // k]",
    "np.roll(a, k)": "a[(np.arange(len(a)) - k) % len(a)]",
    "np.shape(a)": "a.shape",
    "np.size(a)": "a.size",
    "np.squeeze(m[:1])": "m[0]",
    "np.swapaxes(m, 0, 1)": "m.transpose(1, 0)",
    "np.take(a, [k, 0])": "a[[k, 0]]",
    "np.tensordot(m, a, 1)": "m @ a",
    "np.tile(a, k)": "np.full((k, len(a)), a).ravel()",
    "np.tril(m)": "np.where(np.arange(len(m))[:, None] >= np.arange(m.shape[1]), m, 0)",
    "np.triu(m)": "np.where(np.arange(len(m))[:, None] <= np.arange(m.shape[1]), m, 0)",
    "np.vecdot(a, b)": "np.vdot(a, b)",
    "np.vstack((a, b))": "np.stack((a, b))",
    "np.where(a > 0)": "(np.arange(len(a))[a > 0],)",
    "np.add.reduce(a)": "a.sum()",
    "np.add.accumulate(a)": "a.cumsum()",
    "np.maximum.reduce(a)": "a.max()",
    "np.minimum.reduce(a)": "a.min()",
    "np.subtract.outer(a, b)": "a[:, None] - b",
    "np.linalg.cond(m)": "np.linalg.norm(m, 2) / np.linalg.norm(m, -2)",
    "np.linalg.cross(a, b)": "np.cross(a, b)",
    "np.linalg.lstsq(m, b)[0]": "np.linalg.solve(np.linalg.qr(m).R, np.linalg.qr(m).Q.T @ b)",
    "np.linalg.matrix_power(m, 3)": "m @ m @ m",
    "np.linalg.matrix_rank(m, tol=1e-6)": "(np.linalg.svd(m, compute_uv=False) > 1e-6).sum()",
    "np.linalg.slogdet(m)": "(np.sign(np.linalg.det(m)), np.log(abs(np.linalg.det(m))))",
    "np.linalg.svdvals(m)": "np.linalg.svd(m, compute_uv=False)",
    "np.linalg.vector_norm(a)": "np.linalg.norm(a)",
    "a.item(k)": "a[k].item()",
    "a[:3].tolist()": "list(a[:3])",
}
"""A call, and one that does its work. `a` and `b` are rows, `m` is a matrix and `k` is an integer."""

_ADVICE = {
    "np.linalg.eig": "for a symmetric matrix, use np.linalg.eigh",
    "np.linalg.eigvals": "for a symmetric matrix, use np.linalg.eigvalsh",
    "np.linalg.pinv": "build it from np.linalg.svd, or use np.linalg.inv for a square matrix of full rank",
    "np.add.at": "loop over the indexes with `a[index] += v`",
    "np.bincount": "make np.zeros(most, int), and loop with `counts[k] += 1`",
    "np.unique": "sort with s = np.sort(a), and take s[:1] and s[1:][s[1:] != s[:-1]]",
}

FOR_KEYWORD = {
    "out": "store the result instead, with `out[...] = `",
    "where": "pick the elements with `a[mask]`, or replace the others with np.where",
    "order": 'new arrays are in C order, so leave it out, or transpose for order="F"',
    "initial": "combine it with the result",
    "mean": "leave it out, and it is computed",
    "correction": "use `ddof=`",
    "prepend": "join the arrays first, with np.concatenate",
    "append": "join the arrays first, with np.concatenate",
    "sorter": "search `a[sorter]`",
    "period": "wrap `x` with `%`, and extend the samples at both ends",
    "retstep": "compute the step from the first two elements",
    "inplace": "store the result, with `a[...] = `",
    "copy": "call .copy() on the result if you need one",
    "dtype": "cast the operands with .astype()",
    "casting": "cast with .astype()",
    **dict.fromkeys(("axisa", "axisb", "axisc"), "use `axis=`, or transpose"),
}


def remedy_for(name: str) -> str | None:
    """`name` is a function's, such as "np.roll", or a method's, such as ".take"."""
    for call, replacement in INSTEAD.items():
        callee = call.partition("(")[0]
        if callee == name or (name[0] == "." and callee.endswith(name)):
            return f"for `{call}`, write `{replacement}`"
    return _ADVICE.get(name)
