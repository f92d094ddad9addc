"""Builds tiny data sets in LeRobot's format 3.0."""

import numpy as np

from unswayed.datasets.writer import Writer

CAMERA, STATE = "observation.images.front", "observation.state"


def write_data_set(folder, episodes, fps=10):
    """Writes episodes, each a dict of arrays by LeRobot's key with a row for each step.

    A key under `observation.images.` holds RGB bytes, (steps, height, width, 3). Up to 256x256,
    they are read back exactly. `next.reward` is optional, as are the whole episode's `terminated`
    and `success`. Whole-number actions make a discrete data set.
    """
    with Writer(folder, fps, "a test") as writer:
        for episode in episodes:
            arrays = {key: np.asarray(x) for key, x in episode.items() if np.ndim(x)}
            arrays = {k: x.astype("f4") if x.dtype.kind == "f" else x for k, x in arrays.items()}
            cameras = [key for key in arrays if key.startswith("observation.images.")]
            take = writer.begin()
            for step in range(len(arrays["action"])):
                row = {key: values[step] for key, values in arrays.items()}
                take.add({key: row.pop(key) for key in cameras}, row)
            writer.keep(take, episode.get("terminated"), episode.get("success"))
    return folder


def random_episodes(lengths=(5, 7, 4), size=(12, 16), seed=0):
    """Returns episodes of noise, with a camera, three readings, two actions and a reward."""
    random = np.random.default_rng(seed)
    return [
        {
            CAMERA: random.integers(256, size=(length, *size, 3), dtype=np.uint8),
            STATE: random.standard_normal((length, 3), np.float32),
            "action": random.uniform(-1, 1, (length, 2)).astype(np.float32),
            "next.reward": random.random(length, np.float32),
        }
        for length in lengths
    ]
