"""What a list of 1,000 banned phrases costs, as CPU time."""

import time
from dataclasses import replace
from itertools import islice

from bench import STORY, header, row
from dial import Request, Sampler

PHRASES, TOKENS = 1000, 200


def cost(bench):
    """The phrases open with common words, so steps are held, but none is ever completed.

    The texts are then the same with and without them. A phrase that is taken back costs its tokens.
    """
    words = dict.fromkeys(bench.prose(8000).lower().split())
    phrases = [f"{word} zyzzyva" for word in islice(words, PHRASES)]
    assert len(phrases) == PHRASES
    header("Runs at once", "CPU seconds", "With 1,000 phrases", "Cost")
    with bench.load() as model:
        request = Request(STORY, Sampler(ignore_eos=True), 1, TOKENS, raw=True)
        run = replace(request.run(model.engine), measured=False)

        def writing(count, ban):
            def seconds():
                started = time.process_time()
                first = replace(run, ban=ban)
                for _ in model.steps(first.sample(run.sampler, n) for n in range(count)):
                    pass
                return time.process_time() - started

            return seconds

        for count in (1, 8):
            times = bench.race({"free": writing(count, ()), "ban": writing(count, phrases)})
            share = times["ban"] / times["free"] - 1
            row(count, f"{times['free']:.2f}", f"{times['ban']:.2f}", f"{share:+.1%}")
