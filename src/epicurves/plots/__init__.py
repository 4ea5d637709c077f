"""Tables in, Figure out."""
