"""`ssa-client experiment close`"""

from functools import partial

from ssa_client import StoredExperiment
from ssa_client.cli.experiment.common import act_on_named, add_name

add_arguments = add_name
run = partial(act_on_named, StoredExperiment.close, "Closed")
