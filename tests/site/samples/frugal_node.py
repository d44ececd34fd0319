"""`hubbub`, with so little work in each budget that a flood exceeds it even on a busy machine."""

from hubbub.budget import budgets, tariff
from hubbub.budget.accounts import Rate
from hubbub.cli import main


def frugal(limits):
    table = tariff.allowances(limits)
    for kind in ("user", "guests", "arrivals"):
        work = table[kind].rates["work"]
        table[kind].rates["work"] = Rate(work.per_second / 4, work.burst / 10)
    return table


if __name__ == "__main__":
    budgets.allowances = frugal
    main(prog_name="hubbub")
