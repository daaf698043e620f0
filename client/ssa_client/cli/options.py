"""The options that several commands share."""

from argparse import ArgumentParser, Namespace

from ssa_client import Client, Model, connect
from ssa_client._models.files import EXAMPLE_END_TIMES
from ssa_client._models.model import ModelLoader
from ssa_client.cli import syntax


def open_client(arguments: Namespace) -> Client:
    return connect(
        arguments.address,
        wait=arguments.wait,
        token=arguments.token,
        tls_ca=arguments.tls_ca,
        tls_cert=arguments.tls_cert,
        tls_key=arguments.tls_key,
    )


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="an SBML, Antimony or BioNetGen .net file, or an example: "
        + ", ".join(EXAMPLE_END_TIMES),
    )
    parser.add_argument(
        "--molecules-per-unit",
        type=syntax.number,
        metavar="N",
        help="scale a model in concentrations or moles: N molecules make one unit of amount",
    )


def load_model(ssa: ModelLoader, arguments: Namespace) -> Model:
    return ssa.load(arguments.model, molecules_per_unit=arguments.molecules_per_unit)


def add_listing_format(parser: ArgumentParser) -> None:
    parser.add_argument("--format", type=str.lower, choices=("table", "json"), default="table")
