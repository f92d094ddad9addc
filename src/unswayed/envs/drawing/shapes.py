"""The things of a physics model that are drawn: geoms, then sites, then stretches of tendon."""

from itertools import pairwise

import mujoco
import numpy as np

VISIBLE_GROUPS = 3
PLANE, HFIELD, SPHERE, CAPSULE, ELLIPSOID, BOX, MESH = (
    getattr(mujoco.mjtGeom, f"mjGEOM_{kind}").value
    for kind in ("PLANE", "HFIELD", "SPHERE", "CAPSULE", "ELLIPSOID", "BOX", "MESH")
)


class Shapes:
    """`kinds` holds each one's type of geom, and `assets` its mesh or height field, or else -1."""

    def __init__(self, model: mujoco.MjModel, shown: np.ndarray) -> None:
        """`shown` is a mask of the geoms."""
        self.geoms = geoms = np.flatnonzero(shown)
        self.sites = sites = np.flatnonzero(model.site_group < VISIBLE_GROUPS)
        self.tendons, self._from_sites, self._to_sites = _tendon_stretches(model)
        one = np.ones_like(self.tendons)
        self.kinds = np.concatenate([model.geom_type[geoms], model.site_type[sites], CAPSULE * one])
        self.assets = np.concatenate([model.geom_dataid[geoms], model.site_dataid[sites], -one])

    def gather(self, model: mujoco.MjModel, field: str) -> np.ndarray:
        """Returns a copy of each shape's `rgba` or `matid`."""
        parts = (("geom", self.geoms), ("site", self.sites), ("tendon", self.tendons))
        return np.concatenate([getattr(model, f"{kind}_{field}")[ids] for kind, ids in parts])

    def poses(
        self, model: mujoco.MjModel, data: mujoco.MjData, eye: np.ndarray, pixel_angle: float
    ) -> dict[str, np.ndarray]:
        """Returns their positions, rotations and sizes, for a camera at `eye`."""
        geoms, sites = self.geoms, self.sites
        positions = [data.geom_xpos[geoms], data.site_xpos[sites]]
        rotations = [data.geom_xquat[geoms], data.site_xquat[sites]]
        sizes = [model.geom_size[geoms], model.site_size[sites]]
        for tendon, a, b in zip(self.tendons, self._from_sites, self._to_sites, strict=True):
            start, end = data.site_xpos[a], data.site_xpos[b]
            middle, rotation = (start + end) / 2, np.empty(4)
            mujoco.mju_quatZ2Vec(rotation, end - start)
            # A string thinner than a pixel would slip between the rays.
            half_pixel = np.linalg.norm(middle - eye) * pixel_angle / 2
            radius = max(model.tendon_width[tendon], half_pixel)
            positions.append([middle])
            rotations.append([rotation])
            sizes.append([(radius, np.linalg.norm(end - start) / 2, 0)])
        return {
            "geom_xpos": np.concatenate(positions),
            "geom_xquat": np.concatenate(rotations),
            "geom_size": np.concatenate(sizes),
        }


def _tendon_stretches(model: mujoco.MjModel) -> np.ndarray:
    """Returns three rows: each straight stretch's tendon, and the sites at its two ends."""
    site, pulley = mujoco.mjtWrap.mjWRAP_SITE.value, mujoco.mjtWrap.mjWRAP_PULLEY.value
    stretches = []
    for tendon in np.flatnonzero(model.tendon_group < VISIBLE_GROUPS):
        path = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
        for branch in np.split(path, np.flatnonzero(model.wrap_type[path] == pulley)):
            sites = model.wrap_objid[branch[model.wrap_type[branch] == site]]
            stretches += [(tendon, a, b) for a, b in pairwise(sites)]
    return np.array(stretches, int).reshape(-1, 3).T
