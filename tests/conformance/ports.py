"""Kernels from several fields, each ported line for line from the way that another library's users write it."""

# ruff: noqa: N803, N806 - the originals' names

import numpy as np

import lanewise as lw


def table(rows):
    array = np.array(rows)
    array.flags.writeable = False
    return array


# Numba: bioinformatics
def smith_waterman(reads, reference, out):
    r = lw.global_id(0)
    read = reads[r]
    h = np.zeros((len(read) + 1, len(reference) + 1), dtype=np.int32)
    for i, a in enumerate(read, 1):
        for j, b in enumerate(reference, 1):
            score = -1 if a == ord("N") else 2 if a == b else -3
            h[i, j] = max(0, h[i - 1, j - 1] + score, h[i - 1, j] - 2, h[i, j - 1] - 2)
    out[r] = h.max()


# Numba: epidemiology
def sir(y, beta, gamma):
    s, i, r = y
    return np.array([-beta * s * i, beta * s * i - gamma * i, gamma * i])


def outbreak_peaks(betas, gamma, dt, out):
    n = lw.global_id(0)
    y = np.array([0.99, 0.01, 0.0])
    peak = -np.inf
    for _ in range(40):
        k1 = sir(y, betas[n], gamma)
        k2 = sir(y + dt / 2 * k1, betas[n], gamma)
        y = y + dt * k2
        peak = max(peak, y[1])
    out[n] = peak


# Numba CUDA: quantum computing
def apply_gate(state, gate, qubit):
    g = lw.global_id(0)
    low = ((g >> qubit) << (qubit + 1)) + (g & ((1 << qubit) - 1))
    high = low + (1 << qubit)
    state[low], state[high] = (
        gate[0, 0] * state[low] + gate[0, 1] * state[high],
        gate[1, 0] * state[low] + gate[1, 1] * state[high],
    )


# Taichi: fluids
E = table([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
W = table([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


def collide_and_stream(old, new, tau):
    i, j = lw.global_id()
    f = np.array([old[(i - E[k, 0]) % old.shape[0], (j - E[k, 1]) % old.shape[1], k] for k in range(9)])
    rho = f.sum()
    u = f @ E / rho
    eu = E @ u
    new[i, j] = f + (W * rho * (1 + 3 * eu + 4.5 * eu * eu - 1.5 * u.dot(u)) - f) / tau


# Warp: robotics
def rotate(q, p):
    return p + 2.0 * np.cross(q[:3], np.cross(q[:3], p) + q[3] * p)


def forward_kinematics(angles, axes, links, tips):
    tid = lw.global_id(0)
    p, q = np.array([0.0, 0.0, 0.0]), np.array([0.0, 0.0, 0.0, 1.0])
    for j in range(axes.shape[0]):
        half = 0.5 * angles[tid, j]
        r = np.array([*(axes[j] * np.sin(half)), np.cos(half)])
        q = np.array([*(q[3] * r[:3] + r[3] * q[:3] + np.cross(q[:3], r[:3])), q[3] * r[3] - np.dot(q[:3], r[:3])])
        p += rotate(q, links[j])
    tips[tid] = p


# Triton: language models
def attention(Q, K, V, Out, BLOCK: lw.Const[int]):
    rows = lw.global_id(0) * BLOCK + np.arange(0, BLOCK)
    q = Q[rows[:, None], np.arange(0, 4)[None, :]]
    m = np.full([BLOCK], -float("inf"), dtype=np.float32)
    total = np.zeros([BLOCK], dtype=np.float32)
    acc = np.zeros([BLOCK, 4], dtype=np.float32)
    for start in range(0, (lw.global_id(0) + 1) * BLOCK, BLOCK):
        columns = start + np.arange(0, BLOCK)
        qk = np.dot(q, np.transpose(K[columns])) * 0.5
        qk = np.where(rows[:, None] >= columns[None, :], qk, -1.0e6)
        new_m = np.maximum(m, np.max(qk, 1))
        p, alpha = np.exp(qk - new_m[:, None]), np.exp(m - new_m)
        total = total * alpha + np.sum(p, 1)
        acc = acc * alpha[:, None] + np.dot(p, V[columns])
        m = new_m
    Out[rows] = (acc / total[:, None]).astype(Out.dtype)
