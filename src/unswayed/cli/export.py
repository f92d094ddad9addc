"""`unswayed export`"""

from pathlib import Path

import tyro


def export(
    run: Path,
    /,
    out: Path,
    camera_shape: tuple[int, int, int] | None = None,
    encoder: str | None = None,
) -> None:
    """Write a trained policy as one ONNX file, from raw frames to actions in the env's bounds.

    Args:
        run: A run folder or a checkpoint file.
        out: A new file, or an earlier export.
        camera_shape: Of one RGB frame as you will give it, such as 480 640 3. By default the env's.
        encoder: The run's module:Class, if it is your own. A checkpoint alone imports no code.
    """
    from unswayed.agent import Agent
    from unswayed.export import export_policy
    from unswayed.policies.onnx_file import signature

    with Agent.load(run.expanduser(), device="cpu", encoder=encoder) as agent:
        about = export_policy(agent, out, camera_shape)
    print(*signature(out.expanduser()), sep="\n")
    print(f"Wrote {out}. Its actions were within {about['largest_difference']:.1g} of the agent's.")


def main(arguments: list[str]) -> None:
    tyro.cli(export, args=arguments, prog="unswayed export")
