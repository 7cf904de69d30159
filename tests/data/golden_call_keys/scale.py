import torch


def make_inputs(n):
    return [torch.randn(n)]


def twice(x):
    return x * 2


def factor():
    return [2]


class Scale(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor
