"""Defaults and limits, apart from the sampler's own."""

MODEL = "smollm2-360m"
CANDIDATES = 10  # rows in the table of likely next tokens

TOKENS = 2048  # the default `max_tokens`
NO_LIMIT = 2**31 - 1  # what a `max_tokens` of -1 means: the context is the limit
COMPARE_TOKENS = 128
ODDS_TOKENS = 24

COMPARE_TEMPS = (0.0, 0.4, 0.7, 1.0, 1.4)
SWEEP_TEMPS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
ODDS_TEMPS = (0.3, 0.7, 1.0, 1.5)

SWEEP_SAMPLES = 16
CHECK_SECONDS = 10.0
MAX_ERROR = 0.1
MIN_CALIBRATION_CASES = 20
ODDS_ANSWERS = 10
ODDS_BUDGET = 500

MAX_TEXT_BYTES = 16 * 2**20
MAX_SETTINGS = 1_000  # combinations in a grid
MAX_SAMPLES = 100_000
MAX_RUNS = 1_000_000  # in a sweep
MAX_COLUMNS = 1_000  # in `compare`
MAX_BUDGET = 100_000  # in `odds`
MAX_THREADS = 512  # llama.cpp's own ceiling
MAX_CHOICES = 10_000
MAX_SCHEMA_DEPTH = 100
MAX_SCHEMA_PROPERTIES = 2_000
MAX_WORKBOOK_BYTES = 256 * 2**20  # unpacked
MAX_ANSWERS = 128  # in one request to the server
MAX_QUEUE = 1024  # answers that the server has yet to finish

HOST = "127.0.0.1"
PORT = 8421
