"""`hubbub`, with receipts and traces kept so briefly that the store's memory levels off within a minute."""

from hubbub.cli import main
from hubbub.store import log, traces

if __name__ == "__main__":
    log.REF_LIFETIME, traces.SHARD_LINES = 15, 20
    main(prog_name="hubbub")
