"""The bar that any long call shows, in a terminal or a notebook, and that leaves nothing behind.

One thread watches the calls in progress, so a bar appears wherever the time goes. It names the
outermost loop that counts its steps; between such loops it shows only the time that has passed.
"""

import html
import os
import sys
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

# Early enough that a call of two seconds has shown it.
SECONDS_BEFORE_BAR = 1.5
SECONDS_A_FRAME = 0.2


@dataclass(eq=False)
class Stage:
    """A loop of ``total`` steps, of which so many are ``done``."""

    label: str
    total: int
    done: int = 0
    started: float = field(default_factory=time.monotonic)


class Progress:
    """The bar of one call. ``stages`` are its running loops, from the outermost."""

    def __init__(self, label: str) -> None:
        self.stages: list[Stage] = []
        self._label, self._started = label, time.monotonic()
        self._due = self._started + SECONDS_BEFORE_BAR
        self._bar: _TerminalBar | _NotebookBar | None = None
        self._lock = threading.Lock()
        # A notebook's kernel knows by the context to which cell an output belongs.
        self._context = copy_context()
        _watcher.watch(self)

    def draw(self) -> None:
        """Show the bar or move it on, if that is due."""
        if (now := time.monotonic()) < self._due:
            return
        # A closed stream must not end the work that the bar reports on.
        with self._lock, suppress(OSError, ValueError):
            if now >= self._due:
                self._due = now + SECONDS_A_FRAME
                self._context.run(self._show, now)

    def _show(self, now: float) -> None:
        from tqdm import tqdm

        text, share = f"{self._label}: working [{tqdm.format_interval(now - self._started)}]", None
        for stage in self.stages[:1]:
            done, share = stage.done, stage.done / stage.total
            left = (now - stage.started) * (1 - share) / share if done else None
            text = f"{stage.label} [{tqdm.format_interval(now - self._started)}"
            text += "]" if left is None else f", {tqdm.format_interval(left)} left]"
        self._bar = self._bar or (_NotebookBar() if _is_notebook() else _TerminalBar())
        self._bar.show(text, share)

    def close(self) -> None:
        """Take the bar away."""
        _watcher.calls.discard(self)
        with self._lock:
            self._due = float("inf")
            if self._bar is not None:
                with suppress(OSError, ValueError):
                    self._context.run(self._bar.close)


def can_show_bar() -> bool:
    """Whether anyone is looking: a log file gets no bar."""
    try:
        return _is_notebook() or sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no such stream, or it is closed.
        return False


def _is_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class _TerminalBar:
    def __init__(self) -> None:
        from tqdm import tqdm

        self._bar = tqdm(total=1.0, leave=False, bar_format="{desc}", dynamic_ncols=True)

    def show(self, text: str, share: float | None) -> None:
        bar = self._bar
        bar.bar_format = "{desc}" if share is None else "{desc} {percentage:3.0f}%|{bar}|"
        bar.n = share or 0
        bar.set_description_str(text)

    def close(self) -> None:
        self._bar.close()


class _NotebookBar:
    """The browser's own progress element, which needs no widgets and can be emptied again."""

    def __init__(self) -> None:
        self._handle: Any = sys.modules["IPython"].display.DisplayHandle()
        self._send = self._handle.display

    def show(self, text: str, share: float | None) -> None:
        value = "" if share is None else f' value="{share:.3f}"'
        element = f'<progress{value} style="width:20em"></progress> {html.escape(text)}'
        self._send({"text/html": element, "text/plain": text}, raw=True)
        self._send = self._handle.update

    def close(self) -> None:
        # display() drops an empty output, which is just what is wanted here.
        sys.modules["IPython"].display.publish_display_data(
            {}, transient={"display_id": self._handle.display_id}, update=True
        )


class _Watcher:
    """A thread that lives while calls keep coming, so a loop of short ones starts it only once."""

    def __init__(self) -> None:
        self.calls: set[Progress] = set()
        self._lock = threading.Lock()
        self._is_awake = self._was_called = False

    def watch(self, call: Progress) -> None:
        with self._lock:
            self.calls.add(call)
            self._was_called = True
            if not self._is_awake:
                threading.Thread(target=self._serve, name="kstat bar", daemon=True).start()
                self._is_awake = True

    def _serve(self) -> None:
        while True:
            time.sleep(SECONDS_A_FRAME)
            with self._lock:
                self._is_awake, self._was_called = self._was_called or bool(self.calls), False
                if not self._is_awake:
                    return
            for call in self.calls.copy():
                call.draw()


_watcher = _Watcher()


def _forget_watcher() -> None:
    global _watcher
    _watcher = _Watcher()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_watcher)
