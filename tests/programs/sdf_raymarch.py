import numpy as np

# An int32 tag, then the overlapping payloads. All are float32s; the longest (Box) has six. 28 bytes.
SHAPE = np.dtype([("tag", "<i4"), ("payload", "<f4", (6,))])
SPHERE, HIDDEN, BOX, TORUS, FLOOR = range(5)


def _distance(shape, p):
    tag, a = shape["tag"], shape["payload"].astype(np.float64)
    q = p - a[:3]
    if tag == SPHERE:
        return np.linalg.norm(q, axis=1) - a[3]
    if tag == BOX:
        q = np.abs(q) - a[3:]
        return np.linalg.norm(np.maximum(q, 0), axis=1) + np.minimum(q.max(axis=1), 0)
    if tag == TORUS:
        return np.hypot(np.hypot(q[:, 0], q[:, 1]) - a[3], q[:, 2]) - a[4]
    return p[:, 1] - a[0] if tag == FLOOR else np.full(len(p), np.inf)


def _render(scene, width, height, touch=0.002, far=12.0):
    py, px = np.divmod(np.arange(width * height), width)
    ray = np.stack([(px + 0.5 - width / 2) / height, (height / 2 - py - 0.5) / height, np.ones(px.size)], axis=1)
    ray /= np.linalg.norm(ray, axis=1, keepdims=True)
    t, what = np.zeros(px.size), np.full(px.size, -2, np.int32)
    for _ in range(48):
        live = what == -2
        d = np.stack([_distance(s, t[:, None] * ray) for s in scene])
        t = np.where(live, t + d.min(axis=0), t)
        hit = live & (d.min(axis=0) < touch)
        what[hit] = d.argmin(axis=0)[hit]
        what[live & ~hit & (t > far)] = -1
    return np.where(what == -1, 12.0, t), what


def case():
    rng = np.random.default_rng(108)
    width, height = 27, 19
    shapes = [
        (SPHERE, [-1.3, 0.1, 4.0, 0.8]),
        (HIDDEN, []),
        (BOX, [1.4, -0.4, 4.2, 0.6, 0.55, 0.5]),
        (TORUS, [0.1, 0.9, 5.0, 0.9, 0.3]),
        (FLOOR, [-1.1]),
        (SPHERE, [0.1, -0.6, 3.0, 0.35]),
    ]
    scene = np.zeros(len(shapes), SHAPE)
    scene["payload"] = rng.uniform(-5, 5, (len(shapes), 6))  # unused payload words are junk
    for i, (tag, payload) in enumerate(shapes):
        scene["tag"][i] = tag
        scene["payload"][i, : len(payload)] = payload
    depth, what = _render(scene, width, height)
    for f in (-1, 1):  # no pixel is close enough to a threshold for rounding to change what it hits
        d, w = _render(scene, width, height, 0.002 + f * 2e-5, 12.0 + f * 1e-3)
        assert (w == what).all() and np.abs(d - depth).max() < 2.5e-3
    return {
        "grid": ((width + 7) // 8, (height + 7) // 8, 1),
        "block": (8, 8, 1),
        "args": {
            "scene": scene,
            "depth": np.zeros(width * height, np.float32),
            "what": np.full(width * height, -9, np.int32),
            "width": np.int32(width),
            "height": np.int32(height),
        },
        "expect": {"depth": depth.astype(np.float32), "what": what},
        "rtol": 0.0,
        "atol": 3e-3,
    }
