"""Write one table of the embedder's training faces: C-Tai without its `test` rows, and C-Zoo."""

import csv
from pathlib import Path

import click

from apetrap.commands.options import PATH
from apetrap_export.evaluate.identity.communities import HELD_OUT_INDIVIDUALS, SITES


@click.command(help=__doc__)
@click.argument("data_directory", type=PATH)
@click.argument("table_path", type=PATH)
@click.option("--hold-out", is_flag=True, help="Leave out the individuals used for validation.")
def main(data_directory: Path, table_path: Path, hold_out: bool) -> None:
    excluded_names, rows = HELD_OUT_INDIVIDUALS.split(",") if hold_out else [], []
    for site in SITES:
        with (data_directory / site / "faces.csv").open(encoding="utf-8", newline="") as file:
            rows += [
                row | {"path": (data_directory / site / row["path"]).absolute()}
                for row in csv.DictReader(file)
                if row["split"] != "test" and row["individual"] not in excluded_names
            ]
    with table_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
