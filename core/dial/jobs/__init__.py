"""Cases in, results out: files of prompts, batches, resuming and Ray."""
