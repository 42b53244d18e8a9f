"""Trains a small recurrent model whose loop over time is one kernel, with a derived backward pass. Needs torch."""

import math

import torch
import typer

import lanewise as lw

STEPS, BATCH, WIDTH = 1024, 8, 32


@lw.kernel
def recur(drive, keep, states):
    """Each unit of each sequence runs through time by itself."""
    sequence, unit = lw.global_id()
    state = drive.dtype.type(0)
    for t in range(len(drive)):
        state = math.tanh(keep[unit] * state + drive[t, sequence, unit])
        states[t, sequence, unit] = state


def with_a_kernel(drive, keep):
    return lw.apply(recur, drive.shape[1:], drive, keep, lw.out(drive.shape, drive.dtype))


def with_a_loop(drive, keep):
    """The same in plain PyTorch, which pays for a few small operations at every step."""
    state, states = torch.zeros_like(drive[0]), []
    for now in drive.unbind():
        state = torch.tanh(torch.addcmul(now, keep, state))
        states.append(state)
    return torch.stack(states)


class Denoiser(torch.nn.Module):
    def __init__(self, recurrence=with_a_kernel):
        super().__init__()
        self.recurrence = recurrence
        self.gain = torch.nn.Parameter(torch.randn(WIDTH) / 4)
        self.keep = torch.nn.Parameter(torch.linspace(0, 0.95, WIDTH))
        self.readout = torch.nn.Parameter(torch.zeros(WIDTH))

    def forward(self, signal):
        return self.recurrence(signal[..., None] * self.gain, self.keep) @ self.readout


def waves(device):
    """Noisy sine waves, and the same without the noise. Time is the first axis."""
    clean = torch.sin(torch.arange(STEPS)[:, None] * (0.02 + torch.rand(BATCH) / 20) + 6 * torch.rand(BATCH))
    return (clean + torch.randn(STEPS, BATCH) / 2).to(device), clean.to(device)


def trainer(model, device):
    """A function that takes one step, and gives the loss before it."""
    noisy, clean = waves(device)
    optimiser = torch.optim.Adam(model.to(device).parameters(), lr=0.01, fused=True)

    def step():
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(noisy), clean)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def main(device: str = "cuda" if torch.cuda.is_available() else "cpu", steps: int = 200):
    torch.manual_seed(0)
    step = trainer(Denoiser(), device)
    losses = [step() for _ in range(steps)]
    print(f"In {steps} steps on {device}, the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}. The noise is 0.25.")


if __name__ == "__main__":
    typer.run(main)
