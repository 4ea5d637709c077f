"""One pure module per stage: tables and settings in, tables or figures out."""
