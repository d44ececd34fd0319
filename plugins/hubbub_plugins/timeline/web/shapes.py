"""The shapes that the timeline's routes share."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from hubbub import Time, UserId

PostId = Annotated[str, Meta(pattern="^[0-9]{1,18}$", examples=["42"])]
Before = Annotated[str, Meta(description="Page backward from a post's id, or from `latest`.")]


class Post(TypedDict):
    id: str
    user: str
    text: str
    at: Time
    name: NotRequired[str]
    data: NotRequired[dict[str, Any]]
    ranked: NotRequired[bool]
    score: NotRequired[float]
    expires_at: NotRequired[Time]


class PostReceipt(TypedDict):
    id: PostId
    status: Literal["accepted", "held", "rejected", "deleted"]
    user: NotRequired[UserId]
    name: NotRequired[str]
    text: NotRequired[str]
    at: NotRequired[Time]
    data: NotRequired[dict[str, Any]]
    reason: NotRequired[str]


class Unread(TypedDict):
    """`gap` says that more posts did not fit in the inbox."""

    unread: int
    gap: NotRequired[bool]


class Device(Unread):
    device: str
    cursor: str


class InboxPage(Unread):
    """`posts` are oldest first, with any ranked items among them. `cursor` is the next `after`."""

    posts: list[Post]
    cursor: str
    more: bool


class Neighbour(TypedDict):
    user: UserId
    mutual: bool
