"""Removes something from a daemon, by a call that may have to be sent twice."""

from collections.abc import Callable

import grpc

from ssa_client._connection.channel import Connection


def remove(
    connection: Connection,
    exists: Callable[[float | None], object],
    delete: Callable[[float | None], object],
) -> None:
    """Raises NotFoundError only if it was missing before the first try, whose reply may be lost."""
    existed: bool | None = None

    def attempt(timeout: float | None) -> None:
        nonlocal existed
        is_repeat = existed is not None
        if not is_repeat:
            existed = _may_exist(exists, timeout)
        try:
            delete(timeout)
        except grpc.RpcError as error:
            if not (is_repeat and existed and error.code() is grpc.StatusCode.NOT_FOUND):
                raise

    connection.call(attempt)


def _may_exist(exists: Callable[[float | None], object], timeout: float | None) -> bool:
    try:
        return bool(exists(timeout))
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
            return True  # neither damage nor a crowd of readers may prevent a removal
        if error.code() is grpc.StatusCode.NOT_FOUND:
            return False
        raise
