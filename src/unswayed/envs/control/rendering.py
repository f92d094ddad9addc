"""Draws several copies of a task at once with MuJoCo Warp's ray tracer, on the CPU or CUDA."""

from collections.abc import Sequence

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from unswayed.envs.control.scene import Scene
from unswayed.warp_runtime import start_warp

World = tuple[mujoco.MjModel, mujoco.MjData]


class Renderer:
    """All worlds share one model's shapes and terrain; their poses, sizes and colours are free."""

    def __init__(self, worlds: Sequence[World], scene: Scene, size: int, device: str) -> None:
        self._worlds, self._scene, self._size = worlds, scene, size
        count = len(worlds)
        start_warp()
        with wp.ScopedDevice(device):
            per_world = dict.fromkeys(("geom_size", "geom_rgba", "mat_rgba"), count)
            self._model = mjw.put_model(scene.model, batch_sizes=per_world)
            self._data = mjw.make_data(scene.model, nworld=count)
            self._arrays = vars(self._model) | vars(self._data)
            self._staging: dict[str, np.ndarray] = {}
            self._upload([scene.poses(*world) | scene.looks(world[0]) for world in worlds])
            self._context = mjw.create_render_context(
                scene.model,
                nworld=count,
                cam_res=(size, size),
                render_rgb=True,
                render_depth=False,
                render_seg=True,
                render_skybox=not scene.composited,
            )
            # Launching from Python costs nearly as much as tracing a small frame; replay does not.
            self._trace()
            with wp.ScopedCapture() as capture:
                self._trace()
        self._graph = capture.graph

    def refresh(self) -> None:
        """Takes up what a reset changed in the models."""
        self._upload([self._scene.looks(model) for model, _ in self._worlds])

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """RGB pictures (worlds, size, size, 3), and masks of where a background shows."""
        self._upload([self._scene.poses(*world) for world in self._worlds])
        wp.capture_launch(self._graph)
        shape = (len(self._worlds), self._size, self._size, -1)
        bgra = self._context.rgb_data.numpy().view(np.uint8).reshape(shape)
        shape_ids = self._context.seg_data.numpy().reshape(shape)[..., 0]
        return bgra[..., 2::-1], self._scene.replaceable(shape_ids)

    def _trace(self) -> None:
        mjw.refit_bvh(self._model, self._data, self._context)
        mjw.render(self._model, self._data, self._context)

    def _upload(self, fields_by_world: list[dict[str, np.ndarray]]) -> None:
        for name in fields_by_world[0]:
            array = self._arrays[name]
            if name not in self._staging:
                self._staging[name] = array.numpy()  # On the CPU, the array's own memory.
            for staged, fields in zip(self._staging[name], fields_by_world, strict=True):
                staged[:] = fields[name]
            if array.device.is_cuda:
                array.assign(self._staging[name])
