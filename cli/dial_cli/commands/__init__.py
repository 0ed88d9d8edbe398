"""A command gathers options, calls the library, and hands the result to a view."""
