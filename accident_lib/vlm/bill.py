"""What a run has been billed, and the cap on it.

The most that a request could cost is written down before it is sent, and corrected when its reply arrives. So a request
that is in flight, or was when the process was killed, counts in full against the budget.
"""

import json
import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from accident_lib import settings
from accident_lib.errors import NotAskedError
from accident_lib.vlm.prices import budget

SHARE_IN_FLIGHT = 0.1  # of the budget, so that a kill cannot cost more of it


class Bill:
    """A sum of entries, each a line of its file. Without a file it lasts as long as the process."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.totals: Counter[str] = Counter()  # dollars, requests, prompt_tokens, reply_tokens and uncounted
        self.in_flight: list[float] = []
        self.changed = threading.Condition()
        self.closed = ""  # why nothing more is asked
        for line in file.read_bytes().splitlines() if file and file.exists() else []:
            with suppress(ValueError):  # half a line, from a full disk
                self.totals.update(json.loads(line))

    def _add(self, entry: dict[str, float]) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with self.file.open("a", encoding="utf-8") as stream:
                stream.write(f"\n{json.dumps(entry)}")
        self.totals.update(entry)

    def require_open(self) -> None:
        if self.closed or budget() == 0:
            raise NotAskedError(self.closed or "not asked, as BUDGET is 0")

    def reserve(self, dollars: float) -> None:
        """Wait until a request of at most this cost fits. Once one does not, no later one may take its place."""
        cap = budget()
        with self.changed:
            while cap is not None and self.in_flight and not self._has_room(dollars, cap):
                self.changed.wait()
            if cap is not None and self.totals["dollars"] + dollars > cap:
                self.closed = self.closed or f"not asked, as BUDGET={cap:g} is spent"
            self.require_open()
            self.in_flight.append(dollars)
            if dollars:
                self._add({"dollars": dollars})

    def _has_room(self, dollars: float, cap: float) -> bool:
        return self.totals["dollars"] + dollars <= cap and sum(self.in_flight) + dollars <= SHARE_IN_FLIGHT * cap

    def settle(self, reserved: float, dollars: float, **counts: int) -> None:
        """Replace a reservation by what the request did cost."""
        with self.changed:
            self.in_flight.remove(reserved)
            self.changed.notify_all()
            self._add({"dollars": dollars - reserved, **counts})

    def in_brief(self) -> str:
        """For a progress bar."""
        tokens = self.totals["prompt_tokens"] + self.totals["reply_tokens"]
        dollars = self.totals["dollars"] - sum(self.in_flight)
        return f"billed {tokens:,} tokens" + (f", {in_dollars(dollars)}" if dollars > 1e-9 else "")

    def in_words(self) -> str:
        totals = self.totals
        words = f"Billed by the server so far: {totals['requests']:,} requests, "
        words += f"{totals['prompt_tokens']:,} tokens in and {totals['reply_tokens']:,} out"
        if totals["dollars"] > 1e-9:
            words += f", {in_dollars(totals['dollars'])}" + (f" of BUDGET={budget():g}" if budget() else "")
        if totals["uncounted"]:
            words += f". It gave no count for {totals['uncounted']:,} of them, so those are our estimate"
        return f"{words}."


def in_dollars(amount: float) -> str:
    """
    >>> in_dollars(1234.5), in_dollars(0.00123)
    ('$1,234.50', '$0.0012')
    """
    return f"${amount:,.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.4f}"


bills: dict[str, Bill] = {}
opening = threading.Lock()


def current_bill(reopen: bool = False) -> Bill:
    """The bill of the run that is going on. A stage reopens it, as the budget or the file may have changed."""
    file = settings.variable("ACCIDENT_BILL")
    with opening:
        if file not in bills or (reopen and file):
            bills[file] = Bill(Path(os.path.abspath(file)) if file else None)
        if reopen:
            bills[file].closed = ""
        return bills[file]
