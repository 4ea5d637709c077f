"""The figures of each method. Each module defines `FIGURES`."""
