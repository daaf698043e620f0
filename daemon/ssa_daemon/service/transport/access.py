"""Who may call over TCP: TLS, with client certificates or a token."""

from __future__ import annotations

import hmac
import ipaddress
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from ssa_daemon.errors import SettingsError, UnauthenticatedError
from ssa_daemon.service.transport.calls import Call
from ssa_daemon.settings import Settings
from ssa_daemon.supervision.activity import Activity

_MIN_TOKEN_CHARACTERS = 16
_FILES = ("tls_key", "tls_cert", "tls_client_ca", "token_file")


@dataclass(frozen=True)
class Access:
    """What every TCP address asks of a caller. A Unix socket has its group instead."""

    credentials: grpc.ServerCredentials | None
    tokens: tuple[bytes, ...] = field(repr=False)
    description: str
    unprotected: list[str]
    """Addresses beyond loopback that let anyone in."""
    contents: dict[str, bytes] = field(repr=False)
    """Of the files, by their settings, so that a reload can tell which were rewritten."""


def read_access(settings: Settings) -> Access:
    """Also refuses settings that would let anyone in by accident."""
    means = {"client certificates": settings.tls_client_ca, "a token": settings.token_file}
    proofs = [name for name, file in means.items() if file]
    has_tls = bool(settings.tls_cert and settings.tls_key)
    if not has_tls and (proofs or settings.tls_cert or settings.tls_key):
        raise SettingsError(
            "TLS needs both tls_cert and tls_key, and tls_client_ca and token_file need TLS; "
            "docs/deployment.md has a recipe"
        )
    unprotected = [] if proofs else [each for each in settings.addresses if not _is_local(each)]
    if unprotected and not settings.allow_insecure:
        raise SettingsError(
            f"{unprotected[0]} would let anyone on the network in. Set tls_cert and tls_key, with "
            "tls_client_ca or token_file, as in docs/deployment.md; or set allow_insecure = true"
        )
    contents = {name: _read(name, file) for name in _FILES if (file := getattr(settings, name))}
    token_file = settings.token_file
    return Access(
        credentials=_read_credentials(settings, contents),
        tokens=_read_tokens(token_file, contents["token_file"]) if token_file else (),
        description=f"TLS with {' and '.join(proofs) or 'no login'}" if has_tls else "plain",
        unprotected=unprotected,
        contents=contents,
    )


class TokenCheck(grpc.ServerInterceptor):
    def __init__(self, tokens: tuple[bytes, ...], activity: Activity) -> None:
        self._tokens = tokens
        self._activity = activity

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: grpc.HandlerCallDetails
    ) -> Any:
        handler = continuation(handler_call_details)
        header = dict(handler_call_details.invocation_metadata).get("authorization", "")
        scheme, _, given = str(header).encode(errors="replace").partition(b" ")
        is_known = any(hmac.compare_digest(given, token) for token in self._tokens)
        if handler is None or (is_known and scheme.lower() == b"bearer"):
            return handler

        def refuse(_: object, context: grpc.ServicerContext) -> Any:
            method = handler_call_details.method.rpartition("/")[2]
            with Call(method, context, self._activity) as call:
                call.facts["peer"] = context.peer()
                raise UnauthenticatedError(
                    "the token is wrong" if header else "this daemon needs a token"
                )

        # As a stream, so that the stranger's message is never waited for or parsed.
        return grpc.stream_unary_rpc_method_handler(refuse)


def _is_local(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return address.startswith("unix:") or host.lower() == "localhost"


def _read_credentials(
    settings: Settings, contents: dict[str, bytes]
) -> grpc.ServerCredentials | None:
    cert, key, authority = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert and key):
        return None
    pair, trusted = (contents["tls_key"], contents["tls_cert"]), contents.get("tls_client_ca")
    # gRPC would only say that it cannot bind.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    problem = f"{cert} and {key} are not a certificate and its key, in PEM with no passphrase"
    try:
        context.load_cert_chain(cert, key, password="")
        if authority:
            problem = f"tls_client_ca: {authority} holds no certificate in PEM"
            context.load_verify_locations(authority)
    except ssl.SSLError as error:
        raise SettingsError(f"{problem} ({error.reason or 'unreadable'})") from None
    return grpc.ssl_server_credentials([pair], trusted, require_client_auth=bool(trusted))


def _read_tokens(file: Path, content: bytes) -> tuple[bytes, ...]:
    lines = map(str.strip, content.decode("utf-8-sig", "replace").splitlines())
    tokens = [line for line in lines if line and not line.startswith("#")]
    pattern = f"[!-~]{{{_MIN_TOKEN_CHARACTERS},}}"
    if not tokens or not all(re.fullmatch(pattern, token) for token in tokens):
        raise SettingsError(
            f"token_file: {file} must hold one token a line, each of {_MIN_TOKEN_CHARACTERS} or "
            "more ASCII characters with no space; `openssl rand -hex 32` makes one"
        )
    return tuple(token.encode() for token in tokens)


def _read(setting: str, file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        # Not the path, in case the secret itself was given in its place.
        raise SettingsError(f"{setting}: cannot read that file ({error.strerror})") from None
