"""Refuse or report the properties that the translation did not read."""

import logging
from fnmatch import fnmatchcase

from airflow_provider_megadiff.dil.properties import Properties
from airflow_provider_megadiff.errors import JobError, suggest

_log = logging.getLogger(__name__)

# Each is read only if it affects the job. For example, `ms.csv` is read only for CSV input.
_SUPPORTED = (
    "converter.avro.binary.charset",
    "converter.avro.date.format",
    "converter.avro.date.timezone",
    "converter.avro.max.conversion.failures",
    "converter.avro.time.format",
    "converter.avro.timestamp.format",
    "converter.classes",
    "converter.csv_to_json.custom_order",
    "converter.is.epoch.time.in.seconds",
    "encrypt.key.loc",
    "encrypt.use.strong.encryptor",
    "ms.csv",
    "ms.data.default.type",
    "ms.data.explicit.eof",
    "ms.data.field",
    "ms.derived.fields",
    "ms.enable.cleansing",
    "ms.enable.schema.based.filtering",
    "ms.encryption.fields",
    "ms.extractor.class",
    "ms.normalizer.batch.size",
    "ms.output.schema",
    "ms.parameters",
    "ms.schema.cleansing",
    "ms.secondary.input",
    "ms.source.data.character.set",
    "ms.source.files.pattern",
    "ms.source.uri",
    "ms.target.schema",
    "ms.validation.attributes",
    "ms.watermark",
)
_FETCHING_AND_SCHEDULING = (
    "ms.abstinent.*",
    "ms.audit.*",
    "ms.authentication",
    "ms.aux.keys",
    "ms.backfill",
    "ms.call.*",
    "ms.connection.*",
    "ms.enable.dynamic.full.load",
    "ms.extractor.target.*",
    "ms.grace.*",
    "ms.http.*",
    "ms.jdbc.statement",
    "ms.kafka*",
    "ms.metrics.*",
    "ms.pagination",
    "ms.reporter.*",
    "ms.retention",
    "ms.s3.*",
    "ms.secret.*",
    "ms.session.*",
    "ms.sftp.*",
    "ms.source.s3.*",
    "ms.ssl",
    "ms.total.count.field",
    "ms.wait.*",
    "ms.work.unit.*",
)
_RETIRED = ("ms.csv.*", "ms.converter.csv.max.failures", "ms.converter.keep.null.strings", "csv.max.failures")
# Unknown names that match these are refused, so a typo in `ms.encryption.fields` cannot leave a field unencrypted.
_CONVERSION = ("ms.*", "converter.*", "encrypt.*")
_GOBBLIN_FEATURES = (
    "extract.limit.enabled",
    "fork.operator.class",
    "include",
    "job.template",
    "qualitychecker.row.policies",
    "recordstreamprocessor.classes",
    "writer.encrypt.*",
)


def refuse_retired(properties: Properties) -> None:
    """Raise `JobError` for properties that DIL itself no longer supports."""
    if retired := [name for name in properties.unread() if _matches_any(name, _RETIRED)]:
        raise JobError(f"{', '.join(retired)}: DIL has retired this. Use the attributes of ms.csv.")


def review_unread(properties: Properties, label: str) -> None:
    """Refuse the unread properties that could change the data, and log a warning for the others."""
    unread = properties.unread()
    if refused := [name for name, value in unread.items() if _changes_data(name, value)]:
        guess = suggest(refused[0], _SUPPORTED)
        raise JobError(
            f"{', '.join(refused)}: this may change the data, and is not supported. Remove it, or move the job to "
            f"YAML. {guess if guess.endswith('?') else ''}".rstrip()
        )
    if unread:
        _log.warning("%s: these properties have no effect here: %s.", label, ", ".join(map(ascii, unread)))
    if overwritten := properties.overwritten():
        _log.warning("%s: these properties are given twice, and the last counts: %s.", label, ", ".join(overwritten))


def _changes_data(name: str, value: str) -> bool:
    if _matches_any(name, _GOBBLIN_FEATURES):
        return value.lower() != "false"
    return (
        _matches_any(name, _CONVERSION) and name not in _SUPPORTED and not _matches_any(name, _FETCHING_AND_SCHEDULING)
    )


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)
