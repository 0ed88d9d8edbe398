"""A question in, a report out: compare, sweep, odds and score."""
