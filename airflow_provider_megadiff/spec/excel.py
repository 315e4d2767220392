"""The source that is a sheet of Excel workbooks."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from airflow_provider_megadiff.spec.base import Names
from airflow_provider_megadiff.spec.files import FileSource

OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods")
"""The extensions of workbooks that cannot be read, and are refused by name."""


class ExcelSource(FileSource):
    """One sheet of each workbook. Its cells are untyped, as in CSV, and an empty cell is null."""

    type: Literal["excel"] = "excel"
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    """The sheet's name. It is needed where several sheets have values."""
    header: bool = True
    skip_rows: NonNegativeInt | None = None
    """Rows to drop from the top of the sheet. Unset, a detected title is dropped."""
    empty_rows: Literal["skip", "keep"] | None = None
    """What to do with an empty row between others. Unset, it is skipped if the other rows have an identifier."""
    null_values: Names = ()
    """Further cells that are null, in any letter case, such as `#N/A`."""

    opener = "airflow_provider_megadiff.stores.files.excel:open_source"
    extra = "excel"
    extensions = (".xlsx", ".xlsm")
