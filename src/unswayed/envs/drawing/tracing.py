"""Draws several copies of a model at once with MuJoCo Warp's ray tracer, on the CPU or CUDA."""

from collections.abc import Iterable, Sequence
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from unswayed.garbage import no_collection
from unswayed.warp_runtime import warp_device

Fields = dict[str, np.ndarray]
"""One world's values, by the names of MuJoCo's model and data."""


class RayTracer:
    """Draws worlds that share a model's shapes. Each has its own poses and `per_world` fields."""

    def __init__(
        self,
        model: mujoco.MjModel,
        worlds: Sequence[Fields],
        per_world: Iterable[str],
        size: int,
        device: str,
        **options: Any,
    ) -> None:
        self._shape = (len(worlds), model.ncam, size, size, -1)
        with wp.ScopedDevice(warp_device(device)):
            self._model = mjw.put_model(model, batch_sizes=dict.fromkeys(per_world, len(worlds)))
            self._data = mjw.make_data(model, nworld=len(worlds))
            self._arrays = vars(self._model) | vars(self._data)
            self._staging: Fields = {}
            self.upload(worlds)
            self._context = mjw.create_render_context(
                model, nworld=len(worlds), cam_res=(size, size), render_rgb=True, **options
            )
            # Launching from Python costs nearly as much as tracing a small frame; replay does not.
            self._launch()
            with no_collection(), wp.ScopedCapture() as capture:
                self._launch()
        self._graph = capture.graph

    def upload(self, worlds: Sequence[Fields]) -> None:
        for name in worlds[0]:
            array = self._arrays[name]
            if name not in self._staging:
                self._staging[name] = array.numpy()  # On the CPU, the array's own memory.
            for staged, fields in zip(self._staging[name], worlds, strict=True):
                staged[:] = fields[name]
            if array.device.is_cuda:
                array.assign(self._staging[name])

    def trace(self) -> np.ndarray:
        """Returns RGB bytes, (worlds, cameras, size, size, 3), which the next call overwrites."""
        wp.capture_launch(self._graph)
        return self._context.rgb_data.numpy().view(np.uint8).reshape(self._shape)[..., 2::-1]

    def shapes(self) -> np.ndarray:
        """Returns each pixel's geom in the last trace, negative for none. Needs `render_seg`."""
        return self._context.seg_data.numpy().reshape(self._shape)[..., 0]

    def depths(self) -> np.ndarray:
        """Returns each pixel's depth in the last trace, zero for none. Needs `render_depth`."""
        return self._context.depth_data.numpy().reshape(self._shape)[..., 0]

    def _launch(self) -> None:
        mjw.refit_bvh(self._model, self._data, self._context)
        mjw.render(self._model, self._data, self._context)
