"""Tables as an Excel workbook."""

import io
from collections.abc import Mapping

from openpyxl import Workbook
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from pricing.results import Table

_COUNTS = ("subscribers",)


def workbook(sheets: Mapping[str, Table], decimals: int) -> bytes:
    book, money = Workbook(), f"#,##0.{'0' * decimals}".rstrip(".")
    book.remove(book.active)
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        for row in (table.columns, *table.rows):
            sheet.append(row)
        for index, (name, cells) in enumerate(zip(table.columns, sheet.iter_cols(), strict=True), start=1):
            cells[0].font = Font(bold=True)
            for cell in cells:
                if isinstance(cell.value, str):
                    # openpyxl takes a leading "=" for a formula; the prefix keeps it text when edited, too.
                    cell.data_type, cell.quotePrefix = "s", cell.value.startswith(("=", "+", "-", "@"))
                elif isinstance(cell.value, float):
                    is_share = title == "Changes" and name == "change"
                    cell.number_format = (
                        "+0.0%;-0.0%" if is_share else "#,##0" if name in _COUNTS and title != "Schedule" else money
                    )
            widest = max(len(f"{c.value:,.2f}" if isinstance(c.value, float) else str(c.value)) for c in cells)
            sheet.column_dimensions[get_column_letter(index)].width = min(widest + 3, 60)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
