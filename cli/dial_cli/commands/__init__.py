"""One module for each command: it gathers options, calls the library, and shows the result."""
