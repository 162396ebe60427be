"""The experiments that `reproduce` knows by name. To add some, list their module here."""

from iterdec.experiments.named import defaults, discovery, own_tasks, paper, small_data, studies

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (
        *paper.EXPERIMENTS,
        *studies.EXPERIMENTS,
        *defaults.EXPERIMENTS,
        *own_tasks.EXPERIMENTS,
        *discovery.EXPERIMENTS,
        *small_data.EXPERIMENTS,
    )
}
