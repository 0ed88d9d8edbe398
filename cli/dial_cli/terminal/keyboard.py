"""Asking a person for text, with line editing and multi-line paste."""

import os
import sys
from collections.abc import Callable, Sequence


def asker(commands: Sequence[str] = ()) -> Callable[[str], str]:
    """A function that asks, and remembers earlier answers. It raises EOFError on Ctrl-D."""
    os.environ.setdefault("PROMPT_TOOLKIT_NO_CPR", "1")  # only its toolbars need the position
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.output import create_output

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    session: PromptSession[str] = PromptSession(
        output=create_output(sys.stdout if sys.stdout.isatty() else sys.stderr),
        key_bindings=keys,
        completer=WordCompleter(list(commands), sentence=True),
        complete_while_typing=False,
        reserve_space_for_menu=0,
    )
    return session.prompt
