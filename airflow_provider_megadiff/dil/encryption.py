"""Translate `ms.encryption.fields` to an `encrypt` step.

It comes after every other change, so that a normalizer can still tell which kept values are equal.
"""

from airflow_provider_megadiff.dil.derived import Derived
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.properties import Properties
from airflow_provider_megadiff.dil.schema import find_declared, parse_dil_path
from airflow_provider_megadiff.dil.variables import Variables
from airflow_provider_megadiff.errors import JobError, error_context
from airflow_provider_megadiff.pipeline.java_regex import python_pattern
from airflow_provider_megadiff.spec.steps import CleanseStep
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, overlap

_PROPERTY = "ms.encryption.fields"


def read_encrypted_paths(
    properties: Properties, rules: list[CleanseStep], derived: list[Derived], *, columns_are_flat: bool
) -> list[Path]:
    """Return the paths to encrypt: those listed, by their cleansed names, and derived copies of them."""

    def cleanse_path(text: object) -> Path:
        if not isinstance(text, str) or not text:
            raise JobError('each entry must be a path, such as "settings.pin".')
        if any(text == entry.name for entry in derived):  # these are added after cleansing
            return (text,)
        path = (text,) if columns_are_flat else parse_dil_path(text)
        for rule in rules:
            path = tuple(_cleanse_name(segment, rule) if isinstance(segment, str) else segment for segment in path)
        return path

    secrets = properties.array(_PROPERTY, cleanse_path)
    data_field = "" if columns_are_flat else properties.text("ms.data.field")
    payload = cleanse_path(data_field) if data_field else ()
    for entry in derived:
        # A source may also be a path from the top of the document, down into its rows.
        candidates = [_fold_names(start + secret) for secret in secrets for start in ((), payload)]
        source = entry.path and _fold_names(cleanse_path(entry.formula.source))
        if source and (entry.name,) not in secrets and any(overlap(source, candidate) for candidate in candidates):
            if entry.kind != "string":
                raise JobError(
                    f"ms.derived.fields: {entry.name!r} is made from an encrypted field, and would reveal it. "
                    f"List it in {_PROPERTY} too."
                )
            secrets.append((entry.name,))
    return secrets


def _cleanse_name(name: str, rule: CleanseStep) -> str:
    return python_pattern(rule.pattern).sub(lambda _: rule.replacement, name)


def _fold_names(path: Path) -> Path:
    return tuple(segment.casefold() for segment in path if isinstance(segment, str))


def add_encrypt_step(properties: Properties, flow: Flow, variables: Variables, *, verified: bool) -> None:
    """Add the step that encrypts the flow's secrets.

    If the paths are `verified`, one that no row has is not a typing error, since a map container leaves nulls out.
    """
    if not flow.secrets:
        return
    with error_context(_PROPERTY):
        paths = list(dict.fromkeys(format_path(_resolve_path(flow, path)) for path in flow.secrets))
    key_file = properties.text("encrypt.key.loc")
    if not key_file:
        raise JobError(f"{_PROPERTY} needs encrypt.key.loc, the file whose first line is the password.")
    step = {
        "type": "encrypt",
        "fields": paths,
        "keyring": {"path": variables.absolute_path(key_file)},
        "codec": "enc_strong" if properties.flag("encrypt.use.strong.encryptor") else "enc_basic",
    }
    flow.steps.append(step | ({"optional": True} if verified else {}))


def verify_paths(flow: Flow) -> bool:
    """Check the paths against the extractor's schema, and rewrite them with its names.

    Returns:
        Whether the schema proves that every path is right. It does if it drops every undeclared key, unless a path
            enters a map, whose keys it does not list.
    """
    if not flow.columns or flow.others != "drop":
        return False
    for index, path in enumerate(flow.secrets):
        found = find_declared(flow.columns, path)
        if not found:
            raise JobError(f"{_PROPERTY}: {format_path(path)!r} is not in ms.output.schema. Fix its name, or add it.")
        flow.secrets[index] = found[0]
    parents = (find_declared(flow.columns, path[:end]) for path in flow.secrets for end in range(1, len(path)))
    return not any(parent and parent[1].kind == "map" for parent in parents)


def _resolve_path(flow: Flow, path: Path) -> Path:
    found = find_declared(flow.columns, path)
    if not found:
        return path
    path, leaf = found
    while leaf.kind in ("array", "map") and leaf.members:
        path, leaf = (*path, Wildcard.ITEM if leaf.kind == "array" else Wildcard.KEY), leaf.members[0]
    branches = {member.kind for member in leaf.members}
    if flow.typing and "string" not in (leaf.kind, *branches):
        raise JobError(f"{format_path(path)!r} has the type {leaf.kind}, but ciphertext is text. Declare it a string.")
    return path
