"""Options shared by the offline commands."""

import click

from apetrap.commands.options import PATH

REPORT_KIND = "evaluation report"

where_option = click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Filter a table's rows, such as split=train. Also accepts != and lists: A,B.",
)
embedder_option = click.option(
    "--embedder", "embedder_path", type=PATH, help="A model from `apetrap train embedder`."
)
report_option = click.option(
    "--report", "report_path", type=PATH, metavar="FILE.html", help="Write a report with plots."
)
truth_option = click.option(
    "--truth", "truth_path", required=True, type=PATH, help="Ground truth in MOTChallenge format."
)
