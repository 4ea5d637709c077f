"""Submissions to a hubverse hub, in the form that its tasks.json specifies."""
