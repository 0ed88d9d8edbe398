"""The devices: stdout and stderr, the keyboard, the live screen, and exported pages."""
