"""S3-compatible storage."""

import base64
import errno
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ..settings import Bucket
from .storage import THREADS

MAX_DELETIONS = 1000


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Only the kind of fault is passed on: the library's messages name addresses, and viewers see ours."""
    try:
        yield
    except ClientError as error:
        raise OSError(errno.EIO, f"the bucket answered {error.response['Error'].get('Code')}") from None
    except BotoCoreError as error:
        raise OSError(errno.EIO, f"the bucket cannot be used: {type(error).__name__}") from None


def _use_md5(request: Any, **_: object) -> None:
    """A deletion must have a checksum. Every server takes this one, and some take no other."""
    for name in [name for name in request.headers if "checksum" in name.lower()] + ["Content-MD5"]:
        del request.headers[name]
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


class S3:
    def __init__(self, settings: Bucket) -> None:
        self._settings = settings
        self._bucket = settings.bucket
        self._prefix = f"{settings.prefix.strip('/')}/".lstrip("/")

    @cached_property
    def _client(self) -> Any:
        settings = self._settings
        client = boto3.Session().client(
            "s3",
            endpoint_url=settings.endpoint and str(settings.endpoint),
            region_name=settings.region,
            aws_access_key_id=settings.access_key,
            aws_secret_access_key=settings.secret_key and settings.secret_key.get_secret_value(),
            config=Config(
                connect_timeout=3,
                read_timeout=10,
                retries={"total_max_attempts": 2},
                max_pool_connections=THREADS,
                # Many compatible servers do not know the newer checksums.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )
        client.meta.events.register("before-sign.s3.DeleteObjects", _use_md5)
        return client

    @_as_os_error()
    def write(self, files: Mapping[str, bytes]) -> None:
        for key, content in files.items():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=content)

    @_as_os_error()
    def read(self, key: str) -> bytes | None:
        try:
            return bytes(self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"].read())
        except self._client.exceptions.NoSuchKey:
            return None

    @_as_os_error()
    def remove(self, keys: Iterable[str]) -> None:
        objects, errors = ({"Key": self._prefix + key} for key in keys), []
        while batch := list(islice(objects, MAX_DELETIONS)):
            errors += self._delete(batch)
        if codes := [error.get("Code") for error in errors if error.get("Code") != "NoSuchKey"]:
            raise OSError(errno.EIO, f"the bucket answered {codes[0]}")

    def _delete(self, batch: list[dict[str, str]]) -> list[dict[str, str]]:
        """Returns the errors of single objects."""
        try:
            deletion = {"Objects": batch, "Quiet": True}
            return list(self._client.delete_objects(Bucket=self._bucket, Delete=deletion).get("Errors", ()))
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (405, 501):
                raise
        for each in batch:  # this server deletes only one at a time
            self._client.delete_object(Bucket=self._bucket, **each)
        return []

    def walk(self, prefix: str) -> Iterator[tuple[str, float]]:
        with _as_os_error():
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for entry in page.get("Contents", ()):
                    yield entry["Key"].removeprefix(self._prefix), entry["LastModified"].timestamp()
