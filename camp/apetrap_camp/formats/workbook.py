"""A minimal XLSX writer: one worksheet of text cells.

A season has millions of cells in hundreds of workbooks, for which openpyxl is too slow.
"""

import re
import zipfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from html import escape
from itertools import product
from pathlib import Path
from string import ascii_uppercase

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats"
_RELATIONSHIP = (
    f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
    f'<Relationship Id="rId1" Type="{_RELATIONS}/{{}}" Target="{{}}"/></Relationships>'
)
_FIXED_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    f'<Default Extension="rels" ContentType="{_CONTENT_TYPE}-package.relationships+xml"/>'
    '<Override PartName="/xl/workbook.xml"'
    f' ContentType="{_CONTENT_TYPE}-officedocument.spreadsheetml.sheet.main+xml"/>'
    '<Override PartName="/xl/worksheets/sheet1.xml"'
    f' ContentType="{_CONTENT_TYPE}-officedocument.spreadsheetml.worksheet+xml"/></Types>',
    "_rels/.rels": _RELATIONSHIP.format("officeDocument", "xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _RELATIONSHIP.format("worksheet", "worksheets/sheet1.xml"),
    "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">'
    '<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>',
}
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_COLUMN_NAMES = [*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2))]
_NEEDS_ESCAPE = re.compile("[&<>]|[^ -~]")
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_workbook(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """A cell that is None is empty."""
    # Each row replaces the odd items with its cells, and NUL with its number.
    parts = [f'<c r="{name}\0"' for name in _COLUMN_NAMES[: len(header)] for _ in range(2)]
    lines = []
    for number, row in enumerate([header, *rows], 1):
        parts[1::2] = map(_encode_cell, row)
        lines.append(f'<row r="\0">{"".join(parts)}</row>'.replace("\0", str(number)))
    sheet = (
        f'<worksheet {_MAIN}><dimension ref="A1:{_COLUMN_NAMES[len(header) - 1]}{len(lines)}"/>'
        f"<sheetData>{''.join(lines)}</sheetData></worksheet>"
    )
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in (_FIXED_PARTS | {"xl/worksheets/sheet1.xml": sheet}).items():
            archive.writestr(name, _DECLARATION + text)


@lru_cache(maxsize=4096, typed=True)
def _encode_cell(cell: object) -> str:
    """Return the rest of a <c> element, after its reference."""
    if cell is None:
        return "/>"
    if _NEEDS_ESCAPE.search(text := str(cell)):
        text = escape(_ILLEGAL_IN_XML.sub("", text), quote=False)
    return f' t="inlineStr"><is><t>{text}</t></is></c>'
