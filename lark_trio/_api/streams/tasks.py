"""The lines that tell what an answer's writer is doing, and has done. Nothing here waits."""

from __future__ import annotations

from typing import Literal, NamedTuple

#: "called" is for a tool that a model has asked for, when nothing tells what came of that.
State = Literal["running", "done", "failed", "called"]
MARKS: dict[State, str] = {"running": "⏳", "done": "✅", "failed": "❌", "called": "🔧"}
#: What a card has room for: lines, and the characters of each.
MAX_TASKS = 20
MAX_TITLE = 100


class Task(NamedTuple):
    """A task has begun or ended."""

    id: object
    text: str
    state: State = "running"


class Tasks:
    """Past `MAX_TASKS`, the oldest that have ended make room."""

    def __init__(self) -> None:
        self._tasks: dict[object, Task] = {}
        self._has_dropped = False

    def note(self, task: Task) -> None:
        self._tasks[task.id] = task._replace(text=" ".join(task.text.split())[:MAX_TITLE])
        if len(self._tasks) > MAX_TASKS:
            ended = (each for each in self._tasks.values() if each.state != "running")
            del self._tasks[next(ended, next(iter(self._tasks.values()))).id]
            self._has_dropped = True

    def lines(self, running: State | None = "running") -> str:
        """Those that still run are marked as `running`, or with None are left out."""
        lines = ["…"] if self._has_dropped else []
        for task in self._tasks.values():
            if state := running if task.state == "running" else task.state:
                lines.append(f"{MARKS[state]} {task.text}")
        return "\n".join(lines)

    def move_on(self) -> None:
        """Those that still run go on in the next card."""
        self._tasks = {id: task for id, task in self._tasks.items() if task.state == "running"}
        self._has_dropped = False
