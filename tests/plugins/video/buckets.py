"""SeaweedFS, and a stand-in for the servers that are particular about deletions."""

import base64
import hashlib
import re
from http.server import BaseHTTPRequestHandler

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from tests.harness import free_port, require

from .tools import Program, Site


class SeaweedFs(Program):
    def __init__(self, folder):
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = {name: free_port() for name in names}
        flags = [f"-{name}={port}" for name, port in ports.items()]
        flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"]
        flags += ["-dir=.", "-master.volumeSizeLimitMB=8", "-volume.max=20", "-master.raftHashicorp"]
        keys = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "a-secret-for-tests"}
        super().__init__(folder, [require("weed"), "server", "-s3", *flags], keys | {"HOME": str(folder)})
        self.settings = {
            "bucket": "video",
            "prefix": "/shows/",
            "endpoint": f"http://127.0.0.1:{ports['s3.port']}",
        }
        self.settings |= {"region": "us-east-1", "access_key": "tests", "secret_key": "a-secret-for-tests"}
        keys = {name.lower(): value for name, value in keys.items()}
        self.client = boto3.client("s3", "us-east-1", endpoint_url=self.settings["endpoint"], **keys)

    def is_ready(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="video")
            return self.client.put_object(Bucket="video", Key="ready", Body=b"1")
        except (BotoCoreError, ClientError):
            return False

    def keys(self):
        return [
            each["Key"]
            for each in self.client.list_objects_v2(Bucket="video", Prefix="shows/").get("Contents", ())
        ]


class FussyBucket(Site):
    """It deletes in bulk only with a true `Content-MD5` and no other checksum. `answer` overrides that."""

    def __init__(self):
        super().__init__(_Deletions)
        self.deleted, self.answer = [], None
        self.settings = {"bucket": "video", "endpoint": self.url, "region": "us-east-1"}
        self.settings |= {"access_key": "tests", "secret_key": "a-secret-for-tests"}


class _Deletions(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        digest = base64.b64encode(hashlib.md5(body).digest()).decode()
        if self.server.answer:
            return self._answer(*self.server.answer)
        if self.headers["Content-MD5"] != digest or "checksum" in str(self.headers).lower():
            return self._answer(400, "<Error><Code>MissingContentMD5</Code></Error>")
        self.server.deleted += re.findall("<Key>(.*?)</Key>", body.decode())
        return self._answer(200, "<DeleteResult/>")

    def do_DELETE(self):
        self.server.deleted.append(self.path.removeprefix("/video/"))
        self._answer(204, "")

    def _answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
