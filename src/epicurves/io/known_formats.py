"""Files of known publishers, recognised by their columns, and their default settings."""

from dataclasses import dataclass, field, replace
from typing import Any

from epicurves.data.settings import ReportedKind
from epicurves.io.cells import CellTable
from epicurves.io.column_names import normalize_name
from epicurves.io.weather import is_gsod


@dataclass(frozen=True)
class KnownFormat:
    """One publisher's file format.

    Attributes
    ----------
    name : str
    signature : str
        The normalised column names that identify it, separated by spaces.
    defaults : dict
        Values for the settings that the user has not given.
    type_hint : str, optional
        The `kinds` value of its measures, unless their names or values contradict it.
    total_region : str, optional
        Its name for the total of all regions.
    """

    name: str
    signature: str
    defaults: dict[str, Any] = field(default_factory=dict)
    type_hint: ReportedKind | None = None
    total_region: str | None = None


KNOWN_FORMATS = [
    KnownFormat("New York Times", "date state fips cases deaths", type_hint="total"),
    KnownFormat(
        "JHU CSSE",
        "uid fips admin2 province_state",
        {"region": ["Admin2", "Province_State"]},
        type_hint="total",
    ),
    KnownFormat("JHU CSSE", "province_state country_region lat long", type_hint="total"),
    KnownFormat(
        "covid19india",
        "date state confirmed recovered deceased tested",
        {"measures": {"cases": "Confirmed", "deaths": "Deceased", "recovered": "Recovered"}},
        type_hint="total",
        total_region="India",
    ),
    KnownFormat(
        "NYC Health",
        "date_of_interest case_count death_count hospitalized_count",
        {
            "measures": {"cases": "CASE_COUNT", "deaths": "DEATH_COUNT", "admissions": "HOSPITALIZED_COUNT"},
            "place": "New York City",
            "date_order": "mdy",
        },
        type_hint="count",
    ),
    KnownFormat(
        "FluSight", "date location location_name value weekly_rate", type_hint="count", total_region="US"
    ),
    KnownFormat("hubverse", "target_end_date location observation", type_hint="count", total_region="US"),
    KnownFormat("U.S. Census", "sumlev region division state name", {"region": ["NAME"]}),
]


def apply_known_format(cells: CellTable) -> tuple[CellTable, KnownFormat | None]:
    """Identify the format of `cells`, if it is a known one, and add its defaults to `cells.spec`."""
    names, candidates = set(map(normalize_name, cells.columns)), list(KNOWN_FORMATS)
    if (station_column := cells.find_column("series_name", "name", "station", "stnid")) and is_gsod(cells):
        candidates.append(KnownFormat("GSOD", "date", {"region": [station_column]}))
    for known_format in candidates:
        if names.issuperset(known_format.signature.split()):
            unset_names = {name for name, value in cells.spec if value is None}
            update = {name: value for name, value in known_format.defaults.items() if name in unset_names}
            return replace(cells, spec=cells.spec.model_copy(update=update)), known_format
    return cells, None
