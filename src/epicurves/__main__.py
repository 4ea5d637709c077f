"""The entry point of `python -m epicurves`."""

from epicurves.pipeline.cli import main

if __name__ == "__main__":
    main()
