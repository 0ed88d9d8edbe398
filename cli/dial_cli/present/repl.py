"""The chat's loop: messages, and the commands that begin with a slash."""

import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from dial import files, jsonio
from dial.engine.run import Step
from dial.errors import ContextFull, DialError, InputError
from dial.interactive.conversation import KIND, Conversation
from dial.sampling.settings import ALIASES, SETTINGS, label
from dial_cli.options.output import Display
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import open_stream
from dial_cli.present.watch import watch
from dial_cli.terminal import keyboard, streams
from dial_cli.views import amounts, knobs, spelling

if TYPE_CHECKING:
    from dial.api import Model

HELP = """\
/temp X, /top-p X, /top-k N   turn the dial; every sampler option works so
/settings                     show the settings
/seed N                       set the next answer's seed
/retry                        answer again, with new dice
/undo                         take back the last message and its answer
/save FILE                    save the chat, for `dial chat --open FILE`
/exit                         leave, as Ctrl-D does
Ctrl-C stops an answer. Alt-Enter starts a new line. // sends a leading slash.
"""
_COMMAND = re.compile(r"/([a-z][\w-]*)(?:[ =](.*))?", re.IGNORECASE)


class Repl:
    def __init__(
        self,
        model: "Model",
        chat: Conversation,
        display: Display,
        opened: Path | None,
        autosave: Path | None,
    ) -> None:
        self._model, self._chat, self._display = model, chat, display
        self._autosave = autosave
        self._files = [path for path in (opened, autosave) if path]
        self._commands: dict[str, Callable[[str], None]] = {
            "help": lambda _: self._say(HELP.rstrip()),
            "settings": lambda _: self._say_settings(),
            "seed": self._seed,
            "bias": lambda value: self._turn(Sampling({}, bias=[value])),
            "temp-last": self._flip_temp_last,
            "retry": lambda _: self._answer(chat.retry(display.table_size)),
            "undo": self._undo,
            "save": self._save,
        }
        for alias, name in ({name: name for name in SETTINGS} | ALIASES).items():
            self._commands[label(alias)] = self._turner(name)
        self._typed = bool(sys.stdin and sys.stdin.isatty())

    def run(self) -> None:
        if self._typed:
            self._greet()
        failed = False
        for line in filter(str.strip, self._lines()):
            if line.strip() in ("/exit", "/quit", "/bye"):
                break
            try:
                self._obey(line)
                if self._autosave:
                    self._write(self._autosave)
            except KeyboardInterrupt:
                if not self._typed:
                    raise
            except DialError as error:
                full = isinstance(error, ContextFull) and self._chat.messages
                streams.complain(f"{error} /undo takes a turn back." if full else str(error))
                failed = True
        if failed and not self._typed:
            raise DialError("not every line could be answered.")

    def _lines(self) -> Iterator[str]:
        if not self._typed:
            yield from files.read_lines(*open_stream(Path("-")))
            return
        ask = keyboard.asker([f"/{name}" for name in (*self._commands, "exit")])
        while True:
            try:
                yield ask("> ")
            except KeyboardInterrupt:
                self._say("Ctrl-D or /exit leaves.")
            except EOFError:
                return

    def _greet(self) -> None:
        for message in self._chat.messages:
            self._say(("> " if message["role"] == "user" else "") + message["content"])
        settings = knobs.settings(self._chat.request.sampler)
        self._say(f"{self._model.name} · {settings} · /help for commands")

    def _obey(self, line: str) -> None:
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
            watch(steps, self._chat.request, self._display)

    def _turner(self, name: str) -> Callable[[str], None]:
        return lambda value: self._turn(Sampling({name: [value]} if value else {}))

    def _turn(self, change: Sampling) -> None:
        self._chat.request = change.single().applied(self._model, self._chat.request)
        self._say_settings()

    def _flip_temp_last(self, _: str) -> None:
        sampler = self._chat.request.sampler
        self._chat.request = self._chat.request.but(
            sampler=sampler.but(temp_last=not sampler.temp_last)
        )
        self._say_settings()

    def _seed(self, value: str) -> None:
        if not re.fullmatch(r"[0-9]{1,100}", value.strip()):
            raise InputError(f"/seed takes a whole number, not {value!r}.")
        self._chat.request = self._chat.request.but(seed=int(value))
        self._say_settings()

    def _undo(self, _: str) -> None:
        self._chat.undo()
        self._say(f"Taken back; {amounts.count(len(self._chat.messages) // 2, 'turn')} left.")

    def _save(self, name: str) -> None:
        if not name.strip() and not self._files:
            raise InputError("name the file, as in /save chat.json.")
        path = files.expanded(name.strip()) if name.strip() else self._files[-1]
        jsonio.check_unused(path, KIND, ours=self._files)
        self._write(path)
        self._files.append(path)
        self._say(f"Saved to {path}.")

    def _write(self, path: Path) -> None:
        try:
            self._chat.save(path)
        except OSError as error:
            raise DialError(f"cannot save {path}: {error.strerror}.") from error

    def _say_settings(self) -> None:
        request = self._chat.request
        self._say(f"{knobs.settings(request.sampler)} · next seed {request.seed}")

    def _say(self, text: str) -> None:
        """On stderr, so that stdout holds the answers alone."""
        if self._typed:
            print(spelling.visible(text), file=sys.stderr, flush=True)
