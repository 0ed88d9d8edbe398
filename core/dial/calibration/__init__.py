"""From a model's likelihood to a confidence that has been checked against right answers."""
