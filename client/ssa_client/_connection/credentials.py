"""What proves the daemon to a client over TCP, and the client to the daemon."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from ssa_client._errors import RequestError

File = str | os.PathLike[str]
Options = Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Credentials:
    """Whatever is None is taken from the environment, as `token` from SSA_TOKEN."""

    token: str | None = field(default=None, repr=False)
    tls_ca: File | None = None
    tls_cert: File | None = None
    tls_key: File | None = None

    def secure_channel(self, target: str, options: Options) -> grpc.Channel | None:
        """None if nothing asks for TLS. A token is never sent without it."""
        authority, key, cert = map(self.read_pem, ("tls_ca", "tls_key", "tls_cert"))
        token = self.token if self.token is not None else os.environ.get("SSA_TOKEN") or None
        if (cert is None) != (key is None):
            raise RequestError("a client certificate needs both tls_cert and tls_key")
        if token is not None and not re.fullmatch("[!-~]+", token := token.strip()):
            raise RequestError("a token is one word of ASCII characters")
        if not (authority or cert or token):
            return None
        tls = grpc.ssl_channel_credentials(authority, key, cert)
        channel = grpc.secure_channel(target, tls, options)
        return grpc.intercept_channel(channel, _Bearer(token)) if token else channel

    def file(self, name: str) -> File | None:
        return getattr(self, name) or os.environ.get(f"SSA_{name.upper()}")

    def read_pem(self, name: str) -> bytes | None:
        if not (file := self.file(name)):
            return None
        try:
            content = Path(file).expanduser().read_bytes()
        except OSError as error:
            # Not the path, in case the key itself was given in its place.
            raise RequestError(f"{name}: cannot read that file ({error.strerror})") from None
        if b"-----BEGIN " not in content:
            raise RequestError(f"{name}: {file} is not in PEM format")
        return content


class _Bearer(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    """gRPC's own call credentials start a thread for every call, which takes a millisecond."""

    def __init__(self, token: str) -> None:
        self._metadata = (("authorization", f"Bearer {token}"),)

    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        return continuation(details._replace(metadata=self._metadata), request)

    intercept_unary_stream: Any = intercept_unary_unary
