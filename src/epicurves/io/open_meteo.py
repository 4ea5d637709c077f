"""Open-Meteo's CSV files: a table of locations, then one for each of current, hourly and daily weather."""

import csv
import re
from itertools import groupby
from pathlib import Path

import pandas as pd

from epicurves.core.errors import InputError
from epicurves.data.settings import TableFile
from epicurves.io.cells import CellTable, extract_table
from epicurves.io.delimited_text import translate_text_errors
from epicurves.io.files import apply_row_filter
from epicurves.io.weather import parse_weather

LOCATION_HEADER = re.compile(rb"\W*(location_id,)?latitude,longitude,elevation,utc_offset_seconds")
# Number of leading bytes that are compared with `LOCATION_HEADER`.
SIGNATURE_BYTES = 80


def read_open_meteo_cells(path: Path, spec: TableFile) -> CellTable | None:
    """Read the table with the most weather variables, daily before hourly. None for any other file."""
    try:
        with path.open("rb") as file:
            if spec.header or not LOCATION_HEADER.match(file.read(SIGNATURE_BYTES)):
                return None
    except OSError:
        return None  # `read_cells` names the cause
    tables = []
    with translate_text_errors(spec), path.open(encoding=spec.encoding, newline="") as file:
        for has_cells, group in groupby(enumerate(csv.reader(file), 1), key=lambda line: any(line[1])):
            (header_line, header), *lines = group
            if has_cells and lines:
                body = pd.DataFrame([row for _, row in lines], dtype=object)
                tables.append(CellTable(extract_table(body, header, header_line + 1), spec, ","))
    series = [table for table in tables[1:] if table.find_column("time") and table.row_count > 1]
    if not series:
        raise InputError("the file has no hourly or daily table")
    cells = max(reversed(series), key=lambda table: len((parse_weather(table) or ("", {}))[1]))
    frame = cells.frame
    if (location := cells.find_column("location_id")) and not (spec.region or spec.place):
        spec = spec.model_copy(update={"region": [location]})
    if frame["time"].str.isdigit().all():  # Unix time is in UTC, whereas the days are local
        locations = tables[0].frame
        offsets = locations["utc_offset_seconds"].astype(int)
        offset = frame[location].map(offsets.set_axis(locations[location])) if location else offsets.iloc[0]
        frame = frame.assign(time=pd.to_datetime(frame["time"].astype(int) + offset, unit="s"))
    return apply_row_filter(CellTable(frame, spec, ","))
