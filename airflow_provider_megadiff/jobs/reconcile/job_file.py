"""Write the comparison of one table as a job file without secrets, which `compare` and `repair` can run."""

from collections.abc import Mapping
from typing import Any

import yaml

from airflow_provider_megadiff.secrets import has_secret_setting
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.summary import SIDES

_HEADER = """\
# One table of a reconciliation, for `megadiff compare --job` and `megadiff repair --job`.
# It holds no secret. Give each variable in double braces with --var, and a PostgreSQL password
# in PGPASSWORD or ~/.pgpass.
"""


def format_job_file(job: CompareJob, variables: Mapping[str, str]) -> str:
    """Return the text of the file. A secret that came from a variable becomes that variable again."""
    sources = {side: getattr(job, side).portable_settings(f"{side}_") for side in SIDES}
    settings = sources | job.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"left", "right"})
    secrets = {name: value for name, value in variables.items() if value and has_secret_setting({name: value})}
    return _HEADER + yaml.dump(
        _restore_variables(settings, secrets), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True
    )


def _restore_variables(settings: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(settings, dict):
        return {name: _restore_variables(value, secrets) for name, value in settings.items()}
    if isinstance(settings, list):
        return [_restore_variables(value, secrets) for value in settings]
    for name, value in secrets.items() if isinstance(settings, str) else ():
        settings = settings.replace(value, f"{{{{{name}}}}}")
    return settings
