"""Reads and judges cases of the SBML Test Suite (Keating, Smith, Bergmann, Hucka and others).

The semantic cases give solutions of rate equations. An ensemble tends to those as the molecules in
a unit grow, with a spread that falls as their square root and a bias that falls faster.
"""

import csv
import io
from pathlib import PurePath

import libsbml
import numpy as np

TRAJECTORIES = 24
SPREADS = 1.5
"""How many sds a mean may be off, which is 7 standard errors. Not fewer, because a sample near a
jump finds up to half of the trajectories on its far side, and is then off by one sd."""
MOLECULES = 5e3
"""Of the most abundant species, to begin with."""
MAX_EVENTS = 5_000_000
RESOLUTION, MOST_TIMES = 0.02, 0.75
"""Lest a wide spread hide a fault, the median must also be this close, relative to the variable's
peak, at this share of the times."""
CHATTER = 1 / 200
"""Noise can take a count back and forth across a trigger, at any size, which a solution of rate
equations never does. If that spoils a match, those trajectories are set aside in which a trigger
changed twice within this share of the run."""
LARGEST = 3e38


def case_names(archive, kind):
    files = map(PurePath, archive.namelist())
    return sorted(file.parent.name for file in files if file.match(f"{kind}/*/*-settings.txt"))


class Case:
    def __init__(self, archive, kind, name):
        stem = f"{kind}/{name}/{name}-"
        self.content = archive.read(
            max(file for file in archive.namelist() if file.startswith(f"{stem}sbml-"))
        )
        lines = archive.read(f"{stem}settings.txt").decode().splitlines()
        self.settings = {k: v.strip() for k, _, v in (line.partition(":") for line in lines)}
        header, *rows = csv.reader(io.StringIO(archive.read(f"{stem}results.csv").decode()))
        columns = np.array([row for row in rows if row], float).T
        self.truth = dict(zip(map(str.strip, header[1:]), columns[1:], strict=True))
        start, duration = float(self.settings["start"]), float(self.settings["duration"])
        steps = int(self.settings["steps"])
        self.times = np.round(start + duration * np.arange(steps + 1) / steps, 12)

    def listed(self, key):
        return [name.strip() for name in self.settings[key].split(",") if name.strip()]


def distrib_misses(case, simulate, trajectories, seed):
    """How many of the suite's Z and Y lie outside its ranges, at most, for any one statistic."""
    names = list(dict.fromkeys(each.rpartition("-")[0] for each in case.listed("output")))
    # The logarithm of the initial 0 is no output.
    outputs = [f"if(time > 0, {name}, 0)" if name.startswith("ln(") else name for name in names]
    samples = simulate(case.content, None, case.times, trajectories, seed, outputs)
    means, sds = samples.mean(axis=1), samples.std(axis=1, ddof=1)
    misses = []
    for name, mean, sd in zip(names, means, sds, strict=True):
        mu = case.truth[f"{name}-mean"]
        sigma = case.truth.get(f"{name}-sd", sd)  # the suite has none for Cauchy's
        kept = sigma > 0
        np.testing.assert_allclose(mean[~kept], mu[~kept], rtol=1e-6)
        scores = {
            "mean": np.sqrt(trajectories) * (mean - mu)[kept] / sigma[kept],
            "sd": np.sqrt(trajectories / 2) * (sd[kept] ** 2 / sigma[kept] ** 2 - 1),
        }
        for statistic, score in scores.items():
            if f"{name}-{statistic}" in case.listed("output"):
                low, high = map(float, case.settings[f"{statistic}Range"].strip("()").split(","))
                misses.append(int(np.sum(~((low < score) & (score < high)))))
    return max(misses)


class Semantic:
    """`simulate` gives samples, as [output, trajectory, time]."""

    def __init__(self, case, simulate):
        self._case, self._simulate = case, simulate
        self._document = libsbml.readSBMLFromString(case.content.decode())
        self._content = case.content
        self._is_watched = False
        if b"externalModelDefinition" not in case.content and self._document.getPlugin("comp"):
            options = libsbml.ConversionProperties()
            options.addOption("flatten comp", True)
            options.addOption("performValidation", False)
            self._document.convert(options)
        self._model = self._document.getModel()
        self._formulas = {name: self._formula(name) for name in case.listed("variables")}

    def faults(self):
        """The variables that differ from the suite's, in words."""
        if not self._model.getNumReactions():
            return self._compare(None)
        scale = 10.0 ** np.ceil(np.log10(MOLECULES / self._largest_amount()))
        while (faults := self._compare_if_affordable(scale)) is None:
            scale /= 10
        if faults and self._model.getNumEvents():
            self._watch_triggers()
            scale /= 10
        # The allowance shrinks with the size, so only what is due to small numbers can go away.
        for _ in range(3):
            scale *= 10
            if not faults or (larger := self._compare_if_affordable(scale)) is None:
                break
            faults = larger
        return faults

    def _watch_triggers(self):
        """Adds events that keep the shortest time between two changes of any trigger."""
        model, parse = self._model, libsbml.parseL3Formula
        triggers = [event.getTrigger().getMath().deepCopy() for event in model.getListOfEvents()]
        self._add_parameter("shortest_gap").setValue(1e30)
        for index, trigger in enumerate(triggers):
            last = f"last_change_{index}"
            self._add_parameter(last).setValue(-1e30)
            gap = f"piecewise(time - {last}, 0 < time - {last} < shortest_gap, shortest_gap)"
            negation = libsbml.ASTNode(libsbml.AST_LOGICAL_NOT)
            negation.addChild(trigger.deepCopy())
            for condition in (trigger, negation):
                event = model.createEvent()
                event.setUseValuesFromTriggerTime(False)
                event.createTrigger().setMath(condition)
                for name, formula in {last: "time", "shortest_gap": gap}.items():
                    assignment = event.createEventAssignment()
                    assignment.setVariable(name)
                    assignment.setMath(parse(formula))
        self._content = libsbml.writeSBMLToString(self._document).encode()
        self._is_watched = True

    def _add_parameter(self, name):
        parameter = self._model.createParameter()
        parameter.setId(name)
        parameter.setConstant(False)
        return parameter

    def _samples(self, scale, outputs):
        count, times = TRAJECTORIES if scale else 2, self._case.times
        if not self._is_watched:
            return self._simulate(self._content, scale, times, count, 1, outputs)
        outputs, calm = [*outputs, "shortest_gap"], []
        for seed in range(40):
            samples = self._simulate(self._content, scale, times, 2 * count, seed, outputs)
            calm.append(samples[:-1, samples[-1, :, -1] > CHATTER * times[-1]])
            if sum(each.shape[1] for each in calm) >= count:
                break
        return np.concatenate(calm, axis=1)[:, :count]

    def _compare_if_affordable(self, scale):
        try:
            return self._compare(scale)
        except Exception as error:  # the kernels' or the client's
            if "(max_events)" not in str(error):
                raise
        return None

    def _formula(self, name):
        if self._model.getReaction(name):  # its rate, which only a rule can report
            self._add_parameter(f"rate_of_{name}")
            rule = self._model.createAssignmentRule()
            rule.setVariable(f"rate_of_{name}")
            rule.setMath(libsbml.parseL3Formula(name))
            self._content = libsbml.writeSBMLToString(self._document).encode()
            return f"rate_of_{name}"
        species = self._model.getSpecies(name)
        if species and name in self._case.listed("concentration"):
            compartment = self._model.getCompartment(species.getCompartment())
            is_implicit = compartment.getSBOTerm() == 410 and compartment.getSize() == 1
            return name if is_implicit else f"{name}/{compartment.getId()}"
        return name

    def _largest_amount(self):
        unreported = (s for s in self._model.getListOfSpecies() if s.getId() not in self._formulas)
        amounts = [species.getInitialAmount() for species in unreported]
        for name, values in self._case.truth.items():
            if species := self._model.getSpecies(name):
                size = self._model.getCompartment(species.getCompartment()).getSize()
                amounts += list(
                    values * (size if name in self._case.listed("concentration") else 1)
                )
        sizes = np.abs(np.array(amounts))
        return sizes[np.isfinite(sizes)].max(initial=0) or 1

    def _compare(self, scale):
        case, wanted = self._case, []
        for name, formula in self._formulas.items():
            truth = case.truth[name]
            unit = scale if scale and self._model.getSpecies(name) else 1
            if not (finite := np.abs(truth) < LARGEST).all():  # outputs must be
                kind = np.where(finite, 0, np.nan_to_num(np.sign(truth), nan=2))
                test = f"if(abs({formula}) < {LARGEST}, 0, if({formula} == {formula}, "
                wanted.append((name, f"{test}sign({formula}), 2))", 1, kind))
                formula = f"if(abs({formula}) < {LARGEST}, {formula}, 0)"
                truth = np.where(finite, truth, 0)
            wanted.append((name, formula, unit, truth))
        outputs = list(dict.fromkeys(formula for _, formula, _, _ in wanted))
        samples = self._samples(scale, outputs)

        faults = []
        for name, formula, unit, truth in wanted:
            found = samples[outputs.index(formula)] / unit
            mean, sd = found.mean(axis=0), found.std(axis=0, ddof=1)
            gaps = abs(np.median(found, axis=0) - truth)
            allowed = float(case.settings["absolute"]) + float(case.settings["relative"]) * abs(
                truth
            )
            noise = SPREADS * sd + 2 * (unit != 1) / unit if scale else 0
            if (missed := np.flatnonzero(~(abs(mean - truth) <= allowed + noise))).size:
                at = missed[0]
                faults.append(
                    f"{name} is {mean[at]:.7g} (sd {sd[at]:.2g}), not {truth[at]:.7g}, at "
                    f"{case.times[at]:g} and {missed.size - 1} later times, with {scale} a unit"
                )
            elif np.quantile(gaps - allowed, MOST_TIMES) > RESOLUTION * abs(truth).max():
                faults.append(f"the median of {name} stays off, with {scale} a unit")
        return faults
