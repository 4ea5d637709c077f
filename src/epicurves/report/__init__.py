"""What readers get: claims, printable tables and the HTML report."""
