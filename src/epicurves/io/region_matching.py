"""Match the regions of different files by their names and codes."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from epicurves.core.errors import InputError, format_list, format_suggestion
from epicurves.data.diagnostics import ReadDiagnostics
from epicurves.data.long_table import (
    sort_by_keys,
)
from epicurves.io.covariates import (
    CovariateTable,
)
from epicurves.io.region_columns import normalize_label

# An alias column holds codes if more than this proportion are numbers, or in capitals and up to this length.
MIN_CODE_PROPORTION, MAX_CODE_LENGTH = 0.9, 6


@dataclass
class RegionAliasIndex:
    """The regions of the counts, with the `aliases` that all the files read so far give them."""

    aliases: pd.DataFrame
    diagnostics: ReadDiagnostics = field(repr=False)

    def match_file(self, file_aliases: pd.DataFrame, file: str) -> dict[str, str]:
        """Map a file's regions to those of the counts. Store their aliases, and log the unmatched ones."""
        matches = match_regions(file_aliases, self.aliases)
        if not matches:
            raise InputError(
                f"none of its regions ({format_list(file_aliases.index, max_count=3)}) is among those of the "
                f"counts ({format_list(self.aliases.index, max_count=3)}). Name its column with `region`, "
                "its one region with `place`, or its spellings with `aliases`"
            )
        new_aliases = file_aliases.loc[list(matches)].rename(index=matches).filter(regex="^(code|name) ")
        self.aliases = self.aliases.join(new_aliases.add_suffix(f" {len(self.aliases.columns)}")).fillna("")
        unmatched = file_aliases.drop(list(matches))
        name_columns = [column for column in unmatched if column.lower() == "name name"]
        labels = unmatched[name_columns[0]] if name_columns else unmatched.index
        self.diagnostics.add_problem("not in the counts", f"only in {file}", labels)
        return matches

    def relabel_table(self, covariates: CovariateTable, file: str) -> pd.DataFrame:
        """Give a file's table the labels of the counts. One without regions is repeated for every region."""
        table, regions = covariates.table, self.aliases.index
        if covariates.has_regions:
            return relabel_regions(table, self.match_file(covariates.aliases, file))
        self.diagnostics.remarks.append(("covariates", f"{file} names no region, and is used for every one"))
        repeated = table.iloc[np.tile(np.arange(len(table)), len(regions))]
        return sort_by_keys(repeated.assign(region=regions.repeat(len(table))))[0]

    def get_display_labels(self, regions: pd.Index) -> pd.DataFrame:
        """Return a readable `name` and a short `code`, preferably alphabetic, for each of `regions`."""
        labels, name_candidates, code_candidates = regions.to_series(), [], []
        for column, values in self.aliases.loc[regions].items():
            given, filled = values[values != ""], values.mask(values == "", labels)
            if given.empty or not filled.is_unique:
                continue
            if not _is_code_series(given):
                name_candidates += [filled] if column.startswith("name") else []
            elif len(labels) > 1 and len(given) > len(labels) / 2:
                code_candidates.append(filled)
        alphabetic_codes = [codes for codes in code_candidates if codes.str.isalpha().mean() >= 0.5]
        names = name_candidates[0] if name_candidates and _is_code_series(labels) else labels
        return pd.DataFrame({"name": names, "code": (alphabetic_codes or code_candidates or [labels])[0]})


def _is_code_series(values: pd.Series) -> bool:
    is_abbreviation = (values.str.len() <= MAX_CODE_LENGTH) & (values == values.str.upper())
    return bool((is_abbreviation | values.str.fullmatch(r"[A-Z]*\d+")).mean() > MIN_CODE_PROPORTION)


def relabel_regions(table: pd.DataFrame, matches: dict[str, str]) -> pd.DataFrame:
    """Rename the regions of `table` by `matches`, and drop the rows of the others."""
    codes, labels = pd.factorize(table["region"])
    regions = pd.array([matches.get(label) for label in labels.tolist()], "str").take(codes)
    return table.assign(region=regions)[~regions.isna()]


def match_regions(source_aliases: pd.DataFrame, target_aliases: pd.DataFrame) -> dict[str, str]:
    """Map source regions to target regions, given tables like `ParsedRegions.aliases`.

    The pair of alias columns with the most matches is used, unless the names contradict it. Another pair
    adds matches only if it agrees on those in common, so that two numbering schemes are never mixed.
    """
    source_lookups, target_lookups = _build_lookups(source_aliases), _build_lookups(target_aliases)
    if source_lookups.get("full", {}).keys() & target_lookups.get("full", {}).keys():
        # Both files give the enclosing unit, so a county's name alone must not match a homonym elsewhere.
        source_lookups = {
            name: each for name, each in source_lookups.items() if name.startswith(("full", "code"))
        }
    candidates, name_candidates = [], []
    for source in source_lookups.values():
        for target in target_lookups.values():
            shared_keys = [key for key in source if key in target]
            candidates.append({source[key]: target[key] for key in shared_keys})
            name_candidates.append({source[key]: target[key] for key in shared_keys if not key.isdigit()})
    name_matches = max(name_candidates, key=len)
    candidates = [candidate for candidate in candidates if _compute_agreement(candidate, name_matches) >= 0.5]
    matches, *others = sorted(candidates, key=len, reverse=True)
    identical_labels = {region: region for region in source_aliases.index.intersection(target_aliases.index)}
    for candidate in [*others, identical_labels]:
        is_linked = candidate is identical_labels or not candidate.keys().isdisjoint(matches)
        if is_linked and _compute_agreement(candidate, matches) == 1:
            used_targets = set(matches.values())
            matches = {
                key: region for key, region in candidate.items() if region not in used_targets
            } | matches
    return matches


def _build_lookups(aliases: pd.DataFrame) -> dict[str, dict[str, str]]:
    """For the labels and each alias column, map every normalised value that is unique to its region."""
    lookups, regions = {}, aliases.index.tolist()
    for column, values in [("label", aliases.index), *aliases.items()]:
        keys = list(map(normalize_label, values.tolist()))
        key_counts = Counter(keys)
        lookups[column] = {
            key: region for key, region in zip(keys, regions, strict=True) if key and key_counts[key] == 1
        }
    return lookups


def _compute_agreement(first: dict[str, str], second: dict[str, str]) -> float:
    """Compute the proportion of common keys with equal values, which is 1 if there is no common key."""
    shared_keys = first.keys() & second.keys()
    return sum(first[key] == second[key] for key in shared_keys) / len(shared_keys) if shared_keys else 1


def select_regions(aliases: pd.DataFrame, included: list[str] | None, excluded: list[str]) -> pd.Index:
    """Apply the `regions` and `exclude` settings, which may use any of `aliases`. The result is sorted."""
    keys = aliases.assign(label=aliases.index).map(normalize_label) if included or excluded else aliases

    def resolve_region(name: str, setting: str) -> str:
        if name in aliases.index:
            return name
        matches = list(aliases.index[(keys == normalize_label(name)).any(axis=1)])
        if len(matches) != 1:
            hint = (
                f"It could be {format_list(matches)}" if matches else format_suggestion(name, aliases.index)
            )
            raise InputError(f"{setting}: '{name}' is not one region of the counts. {hint}")
        return matches[0]

    regions = pd.Index([resolve_region(name, "regions") for name in included]) if included else aliases.index
    selected = regions.unique().difference([resolve_region(name, "exclude") for name in excluded])
    if selected.empty:
        raise InputError("`regions` and `exclude` leave no region")
    return selected.sort_values()
