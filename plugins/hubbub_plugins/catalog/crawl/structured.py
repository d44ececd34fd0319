"""What a page says of its video in schema.org data, as JSON-LD or microdata, and in OpenGraph."""

import html
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..records import MAX_DESCRIPTION, MAX_ITEMS

MAX_NESTING = 40
Found = dict[str, list[str]]
Item = dict[str, Any]

# The likeliest to be the page's subject first: a film's page often has a trailer too. Each has its channel.
TYPES = {
    "Movie": "movie",
    "TVEpisode": "",
    "Episode": "",
    "TVSeason": "series",
    "TVSeries": "series",
    "VideoObject": "",
    "Clip": "",
}
PROPERTIES = {
    "title": "name headline",
    "aliases": "alternateName alternativeHeadline",
    "description": "description",
    "region": "countryOfOrigin",
    "language": "inLanguage",
    "year": "datePublished dateCreated startDate copyrightYear uploadDate",
    "season": "seasonNumber partOfSeason.seasonNumber",
    "episodes": "numberOfEpisodes",
    "seconds": "duration",
    "directors": "director",
    "actors": "actor actors",
    "tags": "genre keywords",
    "uploader": "author creator",
    "uploader_url": "author.url creator.url",
    "image": "thumbnailUrl image.url image",
    "rating": "aggregateRating.ratingValue",
    "comments": "commentCount",
    "views": "interactionCount",
}
INTERACTIONS = {
    "WatchAction": "views",
    "ViewAction": "views",
    "LikeAction": "likes",
    "CommentAction": "comments",
}
OPEN_GRAPH = {
    "title": "og:title",
    "description": "og:description",
    "image": "og:image",
    "year": "video:release_date",
    "seconds": "video:duration",
    "directors": "video:director",
    "actors": "video:actor",
    "tags": "video:tag",
}
OPEN_GRAPH_CHANNELS = {"video.movie": "movie", "video.tv_show": "series"}


def read_schema(document: LexborHTMLParser, notes: list[str]) -> tuple[Found, int]:
    """The fields of the page's main video, and how many videos of that kind it describes."""
    for items in list(_json_ld(document, notes)), _microdata(document):
        by_id = {item["@id"]: item for item in items if isinstance(item.get("@id"), str)}
        for kind, channel in TYPES.items():
            if videos := [item for item in items if kind in _kinds(item.get("@type"))]:
                return _read_video(videos[0], by_id) | {"channel": [channel]}, len(videos)
    return {}, 0


def _read_video(video: Item, by_id: dict[str, Item]) -> Found:
    found = {name: _texts(video, paths, by_id) for name, paths in PROPERTIES.items()}
    found["tags"] = [tag for tags in found["tags"] for tag in tags.split(",", MAX_ITEMS)]
    for counter in _children([video], "interactionStatistic", by_id):
        for action in _kinds(_children([counter], "interactionType", by_id)):
            if action in INTERACTIONS:
                found[INTERACTIONS[action]] = _texts(counter, "userInteractionCount", by_id)
    return found


def read_open_graph(document: LexborHTMLParser) -> tuple[Found, bool]:
    """The fields, and whether the page says that it is a video's."""
    tags: Found = {}
    for meta in document.css("meta[content]"):
        name = (meta.attributes.get("property") or meta.attributes.get("name") or "").lower()
        tags.setdefault(name.replace("og:video:", "video:"), []).append(meta.attributes["content"] or "")
    found = {name: tags.get(tag, []) for name, tag in OPEN_GRAPH.items()}
    for name in "directors", "actors":  # these may be the addresses of profiles
        found[name] = [person for person in found[name] if "://" not in person]
    kind = tags.get("og:type", [""])[0].lower()
    return found | {"channel": [OPEN_GRAPH_CHANNELS.get(kind, "")]}, kind.startswith("video")


def _json_ld(document: LexborHTMLParser, notes: list[str]) -> Iterator[Item]:
    for script in document.css('script[type^="application/ld+json" i]'):
        try:
            items = _listed(json.loads(script.text(), strict=False))
        except (ValueError, RecursionError) as error:
            notes.append(f"its JSON-LD is malformed: {error}")
            continue
        items += _children(items, "@graph", {})
        items += _children(items, "mainEntity", {})
        yield from (item for item in items if isinstance(item, dict))


def _microdata(document: LexborHTMLParser) -> list[Item]:
    outermost = document.css('[itemscope]:not([itemprop]), [itemscope][itemprop="mainEntity"]')
    return [_read_item(node, 0) for node in outermost[:MAX_NESTING]]


def _read_item(scope: LexborNode, depth: int) -> Item:
    item: Item = {"@type": (scope.attributes.get("itemtype") or "").split()}

    def visit(parent: LexborNode, depth: int) -> None:
        for node in parent.iter() if depth < MAX_NESTING else ():
            attributes = node.attributes if node.is_element_node else {}
            if names := (attributes.get("itemprop") or "").split():
                value = _read_item(node, depth + 1) if "itemscope" in attributes else _value_of(node)
                for name in names:
                    item.setdefault(name.lstrip("@"), []).append(value)
            if "itemscope" not in attributes:
                visit(node, depth + 1)

    visit(scope, depth)
    return item


def _value_of(node: LexborNode) -> str:
    """A link's text is its value, unless what is wanted is an address."""
    is_address = node.tag == "link" or node.attributes["itemprop"] == "url"
    stated = map(node.attributes.get, ["content", "href"] if is_address else ["content", "datetime", "src"])
    return next(filter(None, stated), None) or node.text()[:MAX_DESCRIPTION]


def _listed(value: Any) -> list[Any]:
    return value[:MAX_ITEMS] if isinstance(value, list) else [] if value is None else [value]


def _kinds(value: Any) -> list[str]:
    """The short names, such as `Movie`, of types or of items."""
    names = (each.get("@type") if isinstance(each, dict) else each for each in _listed(value))
    plain = (name for each in names for name in _listed(each) if isinstance(name, str))
    return [name.rpartition("/")[2].rpartition(":")[2] for name in plain]


def _children(items: list[Any], name: str, by_id: dict[str, Item]) -> list[Any]:
    """A reference is replaced by the item that it names."""
    children = (child for item in items if isinstance(item, dict) for child in _listed(item.get(name)))
    return [
        by_id.get(str(child.get("@id")), child) if isinstance(child, dict) else child
        for child in islice(children, MAX_ITEMS)
    ]


def _texts(item: Item, paths: str, by_id: dict[str, Item]) -> list[str]:
    """The values at the first of the dotted paths that has any. An item stands for its name."""
    for path in paths.split():
        values = [item]
        for name in path.split("."):
            values = _children(values, name, by_id)
        named = (
            name
            for value in values
            for name in (value, *_children([value], "name", {}), *_children([value], "@value", {}))
        )
        if plain := [value for value in islice(named, MAX_ITEMS) if type(value) in (str, int, float)]:
            return [html.unescape(str(value)[:MAX_DESCRIPTION]) for value in plain]
    return []
