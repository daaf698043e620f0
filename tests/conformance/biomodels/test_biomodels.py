"""Curated BioModels: they load, and at a large system size they follow their rate equations.

A long test, which needs libroadrunner. It takes a seeded sample, or with SSA_BIOMODELS=all
every model.
"""

import os
import random
import re
import warnings
import zipfile
from collections import Counter

import numpy as np
import pytest

import ssa_client
from ssa_kernels import KernelsError, lower
from ssa_kernels.readers import read_model
from tests.conformance.biomodels.rate_equations import RunError, compare
from tests.support.data import data_path

EVERY_MODEL = os.environ.get("SSA_BIOMODELS") == "all"
SECONDS_FOR_A_RUN = 20
REFUSED = {
    r"delay\(\)": (24, 34, 154, 196),
    "the stoichiometry of": (206, 244, 246, 384, 386, 388, 392, 426, 608),
    "a fast reaction": (424, 490, 512, 588),
    "no rate law": (1046, 1064, 1090),
    "'LOWER_BOUND' is not defined": (1098,),
    "cannot be negative": (844, 1072),
    r"exact only up to 2\^53": (72,),
}
NOT_COMPARED = {
    "a law turns negative at once": (
        124,
        128,
        138,
        162,
        528,
        568,
        570,
        604,
        606,
        610,
        678,
        764,
        920,
    ),
    "libRoadRunner fails": (338, 696, 952),
    "too slow at any useful size": (506,),
    "too little changes within the limit on events": (
        248,
        342,
        408,
        450,
        502,
        558,
        578,
        636,
        658,
        1010,
    ),
    "a species of a few molecules decides the course": (208, 326, 356, 498, 640, 808, 956),
    "the ODEs take a reactant below 0": (412,),
}
"""Every other model that has rate rules or depends on time agrees."""


@pytest.fixture(scope="module")
def models():
    with zipfile.ZipFile(data_path("biomodels.zip")) as archive:
        return {int(name[5:15]): archive.read(name) for name in sorted(archive.namelist())}


def sample(numbers, size):
    return sorted(numbers if EVERY_MODEL else random.Random(1).sample(sorted(numbers), size))


def test_a_model_loads_or_its_refusal_names_the_cause(models):
    causes = {number: cause for cause, numbers in REFUSED.items() for number in numbers}
    assert len(models) - len(causes) == 442
    for number in sample(models, 30):
        if number in causes:
            with pytest.raises(KernelsError, match=causes[number]):
                lower(read_model(models[number], 1000))
        else:
            assert lower(read_model(models[number], 1000)).variables, number


def varies_continuously(content):
    outside_events = re.sub(rb"(?s)<listOfEvents.*</listOfEvents>", b"", content)
    return b"<rateRule" in content or b"symbols/time" in outside_events


def through_daemon(ssa, content):
    def simulate(size, times, outputs, trajectories, max_events):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ssa_client.ModelWarning)
                model = ssa.load(content, molecules_per_unit=size)
            result = model.ensemble(
                times=times,
                trajectories=trajectories,
                seed=1,
                species=outputs,
                raw=True,
                max_events=max_events,
                timeout=SECONDS_FOR_A_RUN,
            )
        except ssa_client.SsaError as error:
            raise RunError(str(error)) from None
        return np.stack([result.raw[output] for output in outputs], axis=-1)

    return simulate


@pytest.mark.timeout(7200 if EVERY_MODEL else 600)
def test_rate_rules_and_smooth_time_follow_the_rate_equations(ssa, models):
    refused = {number for numbers in REFUSED.values() for number in numbers}
    varying = {number for number in models.keys() - refused if varies_continuously(models[number])}
    comparable = varying.difference(*NOT_COMPARED.values())
    outcomes = {}
    for number in sample(varying if EVERY_MODEL else comparable, 6):
        simulate = through_daemon(ssa, models[number])
        outcomes[number], detail = compare(models[number], simulate)
        print(f"{number} {outcomes[number]}: {detail}", flush=True)
    print(dict(Counter(outcomes.values())))
    assert not [number for number in comparable & outcomes.keys() if outcomes[number] != "agrees"]
