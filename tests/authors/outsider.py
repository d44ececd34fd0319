"""A copy of the bans plugin, installed as a third party's package under another name."""

import shutil

from tests.harness import HUBBUB, ROOT, Node

# Nothing by which the core could know the original is left: its name, its routes, or its reason.
RENAMED = {
    "/v1/bans": "/v1/blocks",
    "/v1/address-bans": "/v1/address-blocks",
    'Reject("banned"': 'Reject("blocked"',
    'ledger("bans")': 'ledger("blocks")',
    '"Bans"': '"Blocks"',
}


def node_with_copy(folder, **settings):
    """A node, not yet started, that runs the copy as `blocklist` in the place of `bans`."""
    site, original = folder / "site", ROOT / "plugins/hubbub_plugins/filters/bans"
    package = shutil.copytree(original, site / "blocklist", ignore=shutil.ignore_patterns("__pycache__"))
    for file in (file for file in package.rglob("*") if file.is_file()):
        text = file.read_text()
        for old, new in RENAMED.items():
            text = text.replace(old, new)
        file.write_text(text)
    (info := site / "blocklist-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: blocklist\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[hubbub]\nblocklist = blocklist\n")
    return Node(
        folder, ["env", f"PYTHONPATH={site}", *HUBBUB], plugins__replace={"bans": "blocklist"}, **settings
    )
