import numpy as np


def case():
    rng = np.random.default_rng(204)
    centres, radii = rng.random((16, 2)).astype(np.float32), rng.uniform(0.1, 0.3, (16, 1)).astype(np.float32)
    # A node is eight words: two corners, a tag and a payload. The tree is a heap, whose leaves are 15 to 30.
    words = np.zeros((31, 8), np.float32)
    words[15:] = np.hstack([centres - radii, centres + radii, np.zeros((16, 1)), centres, radii])
    for node in reversed(range(15)):
        children = [2 * node + 1, 2 * node + 2]
        words[node, :4] = *words[children, :2].min(axis=0), *words[children, 2:4].max(axis=0)
        words.view(np.int32)[node, 4:7] = 1, *children
    points = rng.random((100, 2)).astype(np.float32)
    covers = np.linalg.norm(points[:, None] - centres, axis=2) < radii.T
    want = np.zeros(100, [("hits", "i4"), ("first", "i4")])
    want["hits"] = covers.sum(axis=1)
    want["first"] = np.where(covers.any(axis=1), 15 + covers.argmax(axis=1), 2**31 - 1)
    point = [("x", "f4"), ("y", "f4")]
    nodes = words.ravel().view([("low", point), ("high", point), ("content", [("tag", "i4"), ("payload", "u1", 12)])])
    return {
        "args": {"nodes": nodes, "points": points.ravel().view(point), "answers": np.zeros_like(want)},
        "expect": {"answers": want},
    }
