"""Reading what is deployed from the engine's answers."""

import asyncio
from contextlib import closing
from unittest import mock

import grpc
import pytest
from google.protobuf import struct_pb2

from eks_runners.changes import state
from eks_runners.errors import UserError

SECRET = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"}  # Pulumi's signature of a secret.


def test_a_secret_output_is_read_through():
    outputs = struct_pb2.Struct()
    outputs.update({"values": SECRET | {"value": {"maxRunners": 3}}, "hidden": SECRET})
    found = state.Deployed("urn:pulumi:dev::p::a:b:C::own", outputs)
    assert (found.at("values", "maxRunners"), found.at("hidden")) == (3, None)


def test_a_state_that_cannot_be_read_is_never_taken_for_an_empty_one():
    error = grpc.RpcError()
    error.details = lambda: "the backend is down"
    witness = mock.Mock(**{"urn.future": mock.AsyncMock(return_value="urn")})
    with (
        closing(asyncio.new_event_loop()) as loop,
        pytest.raises(UserError, match=r"backend is down\. Nothing was changed"),
    ):
        loop.run_until_complete(state._read(mock.Mock(**{"Invoke.side_effect": error}), [witness]))
