"""Datasets: their tables and metadata, vintages, reporting anomalies, repair, selection and simulation."""
