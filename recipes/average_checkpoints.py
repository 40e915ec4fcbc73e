"""Average the weights of two embedder checkpoints, which improves generalisation."""

from pathlib import Path

import click
import torch

from apetrap.commands.options import PATH
from apetrap_export.train.loop import load_checkpoint


@click.command(help=__doc__)
@click.argument("checkpoint_paths", nargs=2, type=PATH)
@click.argument("output_path", type=PATH)
def main(checkpoint_paths: tuple[Path, Path], output_path: Path) -> None:
    first, second = (load_checkpoint(path)["network"] for path in checkpoint_paths)
    torch.save({"network": {name: (first[name] + second[name]) / 2 for name in first}}, output_path)


if __name__ == "__main__":
    main()
