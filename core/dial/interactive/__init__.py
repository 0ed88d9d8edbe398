"""A person in the loop: chat and explore, and their saved files."""
