"""The shapes of what the catalogue's routes read and answer."""

from typing import Literal, TypedDict

from hubbub import Time

from ..records import Record


class CatalogWrite(Record, frozen=True, kw_only=True):
    """It is a whole record, statistics alone, or `removed`. `version` is when its data was true."""

    site: str
    url: str
    title: str = ""
    version: Time | None = None
    removed: bool = False
    views: int | None = None
    likes: int | None = None
    comments: int | None = None
    rating: float | None = None


class BadWrite(TypedDict):
    index: int
    problem: str


class CatalogEffects(TypedDict):
    """A write is `stale` if its row is as new, and `unknown` if it has only statistics for no row."""

    changed: int
    unchanged: int
    stale: int
    unknown: int
    errors: list[BadWrite]


class CatalogRow(TypedDict):
    """`work` is null until the row has been matched."""

    site: str
    url: str
    version: Time
    work: int | None
    record: Record
    statistics: dict[str, float]


class CatalogWork(TypedDict):
    id: int
    record: Record
    rows: list[CatalogRow]


class FieldScore(TypedDict):
    evidence: float
    points: float


class CatalogExplanation(TypedDict):
    """`score` is 0 with a `conflict`, and otherwise `year_factor` times `sum_factor`.

    `sum_factor` is the logistic function of `bias` plus the fields' points. `ruling` is `merged` or `split`,
    if that was done by hand.
    """

    score: float
    threshold: float
    conflict: str | None
    year_factor: float
    sum_factor: float
    bias: float
    fields: dict[str, FieldScore]
    same_work: bool
    ruling: str | None


class PageProblem(TypedDict):
    url: str
    problem: str


class CatalogReport(TypedDict):
    """`videos` counts the pages that should each give a record, and `empty` those of them without each field.

    `over_limit` counts the links dropped at `max_pages`. `backoff` is the seconds between requests while the
    site pushes back. `errors` has the first 200 `problems`. `held` counts the rows whose removal or change
    waits for a later crawl or an operator, and `held_rows` has the first 20.
    """

    format: int
    site: str
    state: Literal["running", "finished", "stopped"]
    started: Time
    finished: Time | None
    found: int
    done: int
    over_limit: int
    outcomes: dict[str, float]
    videos: int
    records: int
    empty: dict[str, float]
    backoff: float
    problems: int
    errors: list[PageProblem]
    alerts: list[str]
    held: int
    held_rows: list[PageProblem]


class CatalogSite(TypedDict):
    """Its `crawl` comes without `errors` and `held_rows`."""

    name: str
    rows: int
    crawl: CatalogReport | None


class CatalogFailure(TypedDict):
    site: str
    url: str
    attempts: int
    error: str


class CatalogAction(TypedDict):
    name: str
    waiting: int
    failing: int
    failures: list[CatalogFailure]
