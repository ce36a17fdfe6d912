"""From an id and keyword arguments to complete settings. A file of traces is opened here, and nowhere else."""

from typing import Any

from beam_env.settings import Settings, read_keywords, resolve
from beam_env.sources.catalogue import source_for
from beam_env.tasks.catalogue import ALIGN, task_for


def make_settings(env_id: str = ALIGN, /, **keywords: Any) -> Settings:
    """Check the keyword arguments of an environment, and fill in what its id, scenario and traces imply.

    The keywords are the fields of `Settings`; None means the default. One that does not apply is refused.
    """
    task = task_for(env_id)
    given = {name: value for name, value in read_keywords(keywords).items() if value is not None}
    source = source_for(task, given)
    return resolve(task, source, {}, {name: value for name, value in given.items() if name != "traces"})
