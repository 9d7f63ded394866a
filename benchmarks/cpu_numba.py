"""The benchmarked examples as a user of Numba would write them: the natural loops, with the outermost in parallel.

They compute in float32, as the examples do. The product has the order of loops that vectorises.
"""

import numpy as np
from numba import njit, prange

FOUR, TWO, ONE, ZERO, SOFTENING = map(np.float32, (4, 2, 1, 0, 0.01))


def compiled(function, *, fastmath: bool):
    """NumPy's error model leaves out the tests for division by zero."""
    return njit(parallel=True, fastmath=fastmath, error_model="numpy")(function)


def vector_add(a, b, c):
    for i in prange(a.size):
        c[i] = a[i] + b[i]


def stencil(heat, following, rate):
    rows, cols = heat.shape
    for counter in prange(rows):
        y = np.int64(counter)
        above, row, below = heat[max(y - 1, 0)], heat[y], heat[min(y + 1, rows - 1)]
        for x in range(cols):
            here = row[x]
            flow = (row[max(x - 1, 0)] - here) + (row[min(x + 1, cols - 1)] - here)
            following[y, x] = here + rate * (flow + (above[x] - here) + (below[x] - here))


def mandelbrot(steps, corner_re, corner_im, pixel, limit):
    for y in prange(steps.shape[0]):
        for x in range(steps.shape[1]):
            c_re, c_im = corner_re + pixel * np.float32(x), corner_im + pixel * np.float32(y)
            re, im, count = ZERO, ZERO, 0
            while count < limit and re * re + im * im <= FOUR:
                re, im = re * re - im * im + c_re, TWO * re * im + c_im
                count += 1
            steps[y, x] = count


def matmul(a, b, c):
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = ZERO
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(b.shape[1]):
                c[i, j] += factor * b[k, j]


def nbody(bodies, following, dt):
    """A row has a body's position, velocity and mass."""
    for i in prange(bodies.shape[0]):
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        pull_x, pull_y, pull_z = ZERO, ZERO, ZERO
        for j in range(bodies.shape[0]):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            nearness = ONE / np.sqrt(dx * dx + dy * dy + dz * dz + SOFTENING)
            strength = bodies[j, 6] * nearness * nearness * nearness
            pull_x += strength * dx
            pull_y += strength * dy
            pull_z += strength * dz
        following[i, 3] = bodies[i, 3] + dt * pull_x
        following[i, 4] = bodies[i, 4] + dt * pull_y
        following[i, 5] = bodies[i, 5] + dt * pull_z
        for axis in range(3):
            following[i, axis] = bodies[i, axis] + dt * following[i, 3 + axis]
        following[i, 6] = bodies[i, 6]
