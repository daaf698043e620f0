"""A call that was done, but whose reply was lost, ends as if it had been sent once."""

import grpc
import pytest

import ssa_client
from tests.support.experiments import CONTROL, MODEL, write_spec


class Gone(grpc.RpcError):
    def code(self):
        return grpc.StatusCode.UNAVAILABLE

    def details(self):
        return "Socket closed"


@pytest.fixture
def lossy(daemon, monkeypatch):
    """A client of the real daemon that loses every other reply to calls that change something."""
    connect, tries = grpc.insecure_channel, []

    class Losing(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, continuation, details, request):
            outcome = continuation(details, request)
            if any(verb in details.method for verb in ("Open", "Close", "Delete", "Unload")):
                outcome.exception()
                tries.append(details.method)
                if len(tries) % 2:
                    raise Gone
            return outcome

    monkeypatch.setattr(
        grpc, "insecure_channel", lambda *given: grpc.intercept_channel(connect(*given), Losing())
    )
    with ssa_client.connect(daemon.address) as client:
        yield client
    assert tries


def test_an_experiment_is_created_closed_and_deleted(lossy, tmp_path):
    spec = write_spec(tmp_path, CONTROL)
    run = lossy.experiment("resent", spec)
    assert (run.created, lossy.experiment("resent", spec).created) == (True, False)
    run.close()
    run.delete()
    with pytest.raises(ssa_client.NotFoundError):
        run.delete()


def test_a_model_is_unloaded(lossy):
    model = lossy.load(MODEL.encode())
    lossy.unload(model)
    assert model.id not in [each.id for each in lossy.models()]
    with pytest.raises(ssa_client.NotFoundError):
        lossy.unload(model)
