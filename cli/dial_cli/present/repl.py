"""The chat's loop: messages, and the commands that begin with a slash."""

import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dial import defaults, files
from dial.engine.run import Step
from dial.errors import ContextFull, DialError, InputError
from dial.interactive.conversation import Conversation
from dial.interactive.saving import Saver
from dial.request.request import FIELDS
from dial.sampling.settings import label
from dial_cli.options.model import warn_unless_it_reasons
from dial_cli.options.output import Display
from dial_cli.options.sampling import SETTING_COMMANDS, after_command
from dial_cli.options.source import open_stream
from dial_cli.present.watch import watch
from dial_cli.terminal import keyboard, streams
from dial_cli.views import amounts, knobs, spelling

if TYPE_CHECKING:
    from dial.engine.engine import Engine

HELP = """\
/temp X, /top-p X, /top-k N   change a setting; every sampler option works this way
/max-tokens N                 set the token limit, which counts reasoning too
/think on, /think off         switch reasoning on or off
/think-budget N               reason for at most N tokens; -1 is no limit
/settings                     show the settings
/system TEXT                  set the system message; alone, show it
/seed N                       set the next answer's seed
/retry                        answer again, with the next seed
/undo                         take back the last message and its answer
/save FILE                    save the chat, for `dial chat --open FILE`
/exit                         leave, as Ctrl-D does
Ctrl-C stops an answer. Alt-Enter starts a new line. // sends a leading slash.
"""
_COMMAND = re.compile(r"/([a-z][\w-]*)(?:[ =\n](.*))?", re.IGNORECASE | re.DOTALL)


class Repl:
    def __init__(
        self, engine: "Engine", chat: Conversation, display: Display, saver: Saver
    ) -> None:
        self._engine, self._chat, self._display = engine, chat, display
        self._saver = saver
        self._commands: dict[str, Callable[[str], None]] = {
            "help": lambda _: self._print(HELP.rstrip()),
            "settings": lambda _: self._print(f"{self._settings()} · {self._limits()}"),
            "seed": self._seed,
            "system": self._system,
            "max-tokens": partial(self._change_number, "max_tokens"),
            "think": self._think,
            "think-budget": partial(self._change_number, "think_budget"),
            "retry": lambda _: self._answer(chat.retry(display.table_size)),
            "undo": self._undo,
            "save": self._save,
        }
        self._commands |= {name: partial(self._change_setting, name) for name in SETTING_COMMANDS}
        self._interactive = bool(sys.stdin and sys.stdin.isatty())

    def run(self) -> None:
        if self._interactive:
            self._greet()
        failed = False
        for line in filter(str.strip, self._lines()):
            if line.strip() in ("/exit", "/quit", "/bye"):
                break
            try:
                self._handle(line)
                if self._saver.autosave:
                    self._saver.save(self._chat, self._saver.autosave)
            except KeyboardInterrupt:
                if not self._interactive:
                    raise
            except DialError as error:
                full = isinstance(error, ContextFull) and self._chat.messages
                streams.complain(f"{error} /undo removes the last turn." if full else str(error))
                failed = True
        if failed and not self._interactive:
            raise DialError("not every line could be answered.")

    def _lines(self) -> Iterator[str]:
        if not self._interactive:
            yield from files.read_lines(*open_stream(Path("-")))
            return
        ask = keyboard.asker([f"/{name}" for name in (*self._commands, "exit")])
        while True:
            try:
                yield ask("> ")
            except KeyboardInterrupt:
                self._remark("Ctrl-D or /exit leaves.")
            except EOFError:
                return

    def _greet(self) -> None:
        for message in self._chat.messages:
            self._remark(("> " if message["role"] == "user" else "") + message["content"])
        settings = knobs.settings(self._chat.request.sampler)
        self._remark(f"{self._engine.name} · {settings} · /help for commands")

    def _handle(self, line: str) -> None:
        if not (command := _COMMAND.fullmatch(line.strip())):
            text = line[1:] if line.startswith("//") else line
            self._answer(self._chat.ask(text, self._display.table_size))
        elif action := self._commands.get(label(command[1].lower())):
            action(command[2] or "")
        else:
            near = get_close_matches(command[1], self._commands, n=1)
            hint = f"Did you mean /{near[0]}?" if near else "/help lists the commands."
            raise InputError(f"there is no /{command[1]}. {hint}")

    def _answer(self, steps: Generator[Step, None, None]) -> None:
        with closing(steps):
            watch(steps, self._chat.request, self._display, in_chat=True)

    def _change_setting(self, name: str, value: str) -> None:
        sampler = self._engine.check_sampler(after_command(self._chat.request.sampler, name, value))
        self._chat.request = self._chat.request.but(sampler=sampler)
        self._remark(self._settings())

    def _change_number(self, name: str, value: str) -> None:
        if value.strip():
            self._change(**{name: FIELDS[name].parse(value.strip(), f"/{label(name)}")})
        else:
            self._print(self._limits())

    def _think(self, value: str) -> None:
        word = value.strip().lower()
        if word in ("on", "off"):
            self._change(think=word == "on")
        elif word:
            raise InputError(f"/think takes on or off, not {value!r}.")
        else:
            self._print(self._limits())

    def _change(self, **fields: Any) -> None:
        """Set fields of the request that concern its length or its reasoning."""
        self._chat.request = self._chat.request.but(**fields)
        if self._chat.request.think:
            warn_unless_it_reasons(self._engine)
        self._remark(self._limits())

    def _limits(self) -> str:
        """The token limit and the reasoning in force."""
        request = self._chat.request
        tokens = "unlimited" if request.max_tokens == defaults.NO_LIMIT else request.max_tokens
        reasoning = "think on" if request.think else "think off"
        if request.reasoning_limit is not None:
            reasoning = f"think-budget {request.reasoning_limit}"
        return f"max-tokens {tokens} · {reasoning}"

    def _system(self, text: str) -> None:
        if text.strip():
            system = files.checked_text(text.strip(), "the system message")
            self._chat.request = self._chat.request.but(system=system)
            self._remark("The system message is set, for the whole chat.")
        else:
            self._print(self._chat.request.system or "There is no system message.")

    def _seed(self, value: str) -> None:
        if not re.fullmatch(r"[0-9]{1,100}", value.strip()):
            raise InputError(f"/seed takes a whole number, not {value!r}.")
        self._chat.request = self._chat.request.but(seed=int(value))
        self._remark(self._settings())

    def _undo(self, _: str) -> None:
        self._chat.undo()
        self._remark(f"Undone; {amounts.count(len(self._chat.messages) // 2, 'turn')} left.")

    def _save(self, name: str) -> None:
        path = files.expanded(name.strip()) if name.strip() else self._saver.latest
        if not path:
            raise InputError("name the file, as in /save chat.json.")
        self._saver.save(self._chat, path)
        self._remark(f"Saved to {path}.")

    def _settings(self) -> str:
        request = self._chat.request
        return f"{knobs.settings(request.sampler)} · next seed {request.seed}"

    def _remark(self, text: str) -> None:
        """Print a remark, but only for someone at the keyboard."""
        if self._interactive:
            self._print(text)

    def _print(self, text: str) -> None:
        """Print on stderr, so that stdout holds the answers alone."""
        print(spelling.visible(text), file=sys.stderr, flush=True)
