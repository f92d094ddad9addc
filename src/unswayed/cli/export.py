"""`unswayed export`"""

from pathlib import Path

import tyro

from unswayed.errors import UnswayedError


def export(
    run: Path,
    /,
    out: Path,
    camera_shape: tuple[int, int, int] | None = None,
    encoder: str | None = None,
) -> None:
    """Write a trained policy as one ONNX file, from raw frames to actions in the env's bounds.

    Args:
        run: A run folder, a checkpoint or a policy file.
        out: A new file, or an earlier export. If it ends in .safetensors, it becomes a policy file
            for unswayed itself, which is a checkpoint without its replay.
        camera_shape: Of one RGB frame as you will give it, such as 480 640 3. By default the env's.
        encoder: The run's module:Class, if it is your own. A checkpoint alone imports no code.
    """
    from unswayed.agent import Agent

    with Agent.load(run.expanduser(), device="cpu", encoder=encoder) as agent:
        if out.suffix.lower() == ".safetensors":
            if camera_shape:
                raise UnswayedError("--camera-shape is for ONNX. A policy file takes any size.")
            agent.save_policy(out.expanduser())
            print(f"Wrote {out}.")
            return
        from unswayed.export import export_policy
        from unswayed.policies.onnx_file import signature

        about = export_policy(agent, out, camera_shape)
    print(*signature(out.expanduser()), sep="\n")
    print(f"Wrote {out}. Its actions were within {about['largest_difference']:.1g} of the agent's.")


def main(arguments: list[str]) -> None:
    tyro.cli(export, args=arguments, prog="unswayed export")
