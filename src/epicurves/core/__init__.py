"""The data model, input validation, errors and base classes that every package uses."""
