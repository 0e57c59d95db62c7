"""Stands in until the sweep calls `Replay.schedule`."""

from typing import Any


class Course:
    @staticmethod
    def planned(replay: Any, *given: Any) -> Any:
        return replay.schedule(*given)

    copied = planned
