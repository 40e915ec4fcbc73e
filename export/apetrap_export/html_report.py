"""Self-contained HTML reports with embedded plots."""

import io
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from apetrap.storage.atomic import write_atomically


def write_html_report(
    path: Path, template_name: str, package: str = __package__, **context: Any
) -> None:
    """Render a template of `package`, which may extend this package's `page.html`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {
        "data_url": _encode_data_url,
        "percent": lambda value: "-" if value is None else f"{value:.1%}",
    }
    html = environment.get_template(template_name).render(context)
    write_atomically(path, html.encode(errors="replace"))


def write_table_report(
    path: Path, title: str, header: Sequence[str], rows: Sequence[Any], plots: dict[str, Figure]
) -> None:
    write_html_report(path, "table.html", title=title, header=header, rows=rows, plots=plots)


def create_plot(x_label: str, y_label: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.2, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def _encode_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return "data:image/png;base64," + b64encode(buffer.getvalue()).decode()
