"""What plugins share. `docs/kit.md` describes each name."""

from .backend import Backend, backend_command
from .children import Child, read_orders, start_child, start_python, wait_for_parent
from .files import TextFile, UnreadableFile, read_text_file
from .headers import Header, find_headers, plain_heading
from .json_lines import json_line, read_json_lines
from .keys import store_key
from .leases import Lease, while_held
from .progress import open_progress, open_stages, tracked
from .repeats import repeat
from .streams import DurableStream, StreamBatch, StreamItem
from .tables import Table, TableRow, read_table
from .terminal import counted, echo_json, echo_table, one_line, printable

__all__ = [
    "Backend",
    "Child",
    "DurableStream",
    "Header",
    "Lease",
    "StreamBatch",
    "StreamItem",
    "Table",
    "TableRow",
    "TextFile",
    "UnreadableFile",
    "backend_command",
    "counted",
    "echo_json",
    "echo_table",
    "find_headers",
    "json_line",
    "one_line",
    "open_progress",
    "open_stages",
    "plain_heading",
    "printable",
    "read_json_lines",
    "read_orders",
    "read_table",
    "read_text_file",
    "repeat",
    "start_child",
    "start_python",
    "store_key",
    "tracked",
    "wait_for_parent",
    "while_held",
]
