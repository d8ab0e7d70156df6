"""Train a small PyTorch network on a custom loss."""

import torch
from demand import compare
from torch import nn

import lossmith as ls


def forecast(objective, X, y, X_new):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.05)
    criterion = ls.to_torch(objective)
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    for _ in range(200):
        optimiser.zero_grad()
        criterion(network(X), y).backward()
        optimiser.step()
    return network(torch.from_numpy(X_new))


if __name__ == "__main__":
    compare("PyTorch", forecast)
