"""File readers and downloads.

A file of counts passes through these modules in order. `counts` calls them, and `readers` is the public API.

1. `files`: bytes to cells, with `cells` detecting the table among them, and `known_formats` its publisher.
2. `schema`: the layout and the `column_roles`, parsed by `dates`, `numbers` and `region_columns`.
3. `long_format`: one row per region, date and vintage, with duplicates resolved by `aggregates`.
4. `measure_types`: incident, cumulative or other, from `column_names` and `series_profile`.
5. `joining`: several files, including those of `covariates`, matched by region.

Any step may raise an `ambiguity`, which names the settings that resolve it.
"""
