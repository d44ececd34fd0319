"""What plugins share. `docs/kit.md` describes each name."""

from ..datafolder import write_private
from .backend import Backend, backend_command
from .children import Child, read_orders, start_child, start_python, stop_signals, wait_for_parent
from .due import DueRooms
from .encodings import find_encoding, xml_encoding
from .files import TextFile, UnreadableFile, encoding_option, is_json, read_file, read_stdin, read_text_file
from .headers import Header, find_headers, plain_heading, without_total
from .json_lines import json_line, read_json_lines
from .json_lists import read_json_list
from .keys import aliases, store_key
from .leases import Lease, while_held
from .naming import as_told_to, named_users, needle_of
from .progress import open_progress, open_stages, tracked
from .repeats import repeat
from .rewriting import rewrite_stream, search_stream
from .scrubbing import scrub_sqlite
from .streams import DurableStream, StreamBatch, StreamItem
from .tables import Table, TableRow, parse_table, read_id, read_table
from .terminal import counted, echo_json, echo_table, one_line, printable

__all__ = [
    "Backend",
    "Child",
    "DueRooms",
    "DurableStream",
    "Header",
    "Lease",
    "StreamBatch",
    "StreamItem",
    "Table",
    "TableRow",
    "TextFile",
    "UnreadableFile",
    "aliases",
    "as_told_to",
    "backend_command",
    "counted",
    "echo_json",
    "echo_table",
    "encoding_option",
    "find_encoding",
    "find_headers",
    "is_json",
    "json_line",
    "named_users",
    "needle_of",
    "one_line",
    "open_progress",
    "open_stages",
    "parse_table",
    "plain_heading",
    "printable",
    "read_file",
    "read_id",
    "read_json_lines",
    "read_json_list",
    "read_orders",
    "read_stdin",
    "read_table",
    "read_text_file",
    "repeat",
    "rewrite_stream",
    "scrub_sqlite",
    "search_stream",
    "start_child",
    "start_python",
    "stop_signals",
    "store_key",
    "tracked",
    "wait_for_parent",
    "while_held",
    "without_total",
    "write_private",
    "xml_encoding",
]
