"""The experiments that `reproduce` knows by name. To add some, list their module here."""

from iterdec.experiments.named import defaults, paper, studies

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (*paper.EXPERIMENTS, *studies.EXPERIMENTS, *defaults.EXPERIMENTS)
}
