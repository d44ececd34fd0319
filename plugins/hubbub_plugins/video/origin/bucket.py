"""S3-compatible storage."""

import errno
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


class S3:
    def __init__(self, settings: Bucket) -> None:
        self._settings = settings
        self._bucket = settings.bucket
        self._prefix = f"{settings.prefix.strip('/')}/".lstrip("/")

    @cached_property
    def _client(self) -> Any:
        settings = self._settings
        return boto3.Session().client(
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
        objects = ({"Key": self._prefix + key} for key in keys)
        while batch := list(islice(objects, MAX_DELETIONS)):
            answer = self._client.delete_objects(
                Bucket=self._bucket, Delete={"Objects": batch, "Quiet": True}
            )
            if errors := answer.get("Errors"):
                raise OSError(errno.EIO, f"the bucket answered {errors[0].get('Code')}")

    def walk(self, prefix: str) -> Iterator[tuple[str, float]]:
        with _as_os_error():
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for entry in page.get("Contents", ()):
                    yield entry["Key"].removeprefix(self._prefix), entry["LastModified"].timestamp()
