"""What the example projects should compute, in NumPy and float64, by methods that are not theirs."""

import numpy as np

STIFFNESS = 100


def contacts(position, side):
    """The force on each sphere, and the energy of all the springs, from every pair."""
    apart = (position[:, None] - position[None] + side / 2) % side - side / 2
    distance = np.linalg.norm(apart, axis=2)
    np.fill_diagonal(distance, 1)
    overlap = np.maximum(1 - distance, 0)
    return np.einsum("ij,ijk->ik", STIFFNESS * overlap / distance, apart), STIFFNESS / 2 * (np.triu(overlap) ** 2).sum()


def simulated(position, velocity, side, dt, steps):
    """The final positions and velocities, and the kinetic and potential energy in the middle of each step."""
    energies = []
    for _ in range(steps):
        force, potential = contacts(position + velocity * dt / 2, side)
        energies.append((((velocity + force * dt / 2) ** 2).sum() / 2, potential))
        position, velocity = position + velocity * dt + force * dt**2 / 2, velocity + force * dt
    return position % side, velocity, np.array(energies)


def enhanced(photo, rounds, amount):
    """The levels before they are rounded."""
    clear = np.searchsorted(np.sort(photo, axis=None), photo, side="right") / photo.size
    soft, (rows, cols, _) = clear, photo.shape
    weights = np.outer([1, 2, 1], [1, 2, 1]) / 16
    for _ in range(rounds):
        edged = np.pad(soft, ((1, 1), (1, 1), (0, 0)), mode="edge")
        soft = sum(weight * edged[i : i + rows, j : j + cols] for (i, j), weight in np.ndenumerate(weights))
    return 255 * np.clip((1 + amount) * clear - amount * soft, 0, 1)
