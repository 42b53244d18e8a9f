"""Operations on tensors: run at once (`eager`), as operators of `torch.library`, and under `torch.compile`."""
