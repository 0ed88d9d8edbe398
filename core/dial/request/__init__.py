"""What a user asked for, and the one reader of it."""
