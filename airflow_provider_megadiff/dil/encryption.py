"""`ms.encryption.fields` as an `encrypt` step.

It comes after every other change, so that a normalizer can still tell which kept values are equal.
"""

from airflow_provider_megadiff.dil.derived import Derived
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.properties import Properties, about
from airflow_provider_megadiff.dil.schema import follow, steps_of
from airflow_provider_megadiff.dil.variables import Variables
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.java_regex import python_pattern
from airflow_provider_megadiff.spec.steps import CleanseStep
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, overlap

_PROPERTY = "ms.encryption.fields"


def listed_secrets(
    properties: Properties, rules: list[CleanseStep], derived: list[Derived], *, columns_are_flat: bool
) -> list[Path]:
    """The listed paths by their cleansed names, and the derived fields that copy one."""

    def cleansed(text: object) -> Path:
        if not isinstance(text, str) or not text:
            raise JobError('each entry must be a path, such as "settings.pin".')
        if any(text == one.name for one in derived):  # these are added after cleansing
            return (text,)
        path = (text,) if columns_are_flat else steps_of(text)
        for rule in rules:
            path = tuple(_cleansed(step, rule) if isinstance(step, str) else step for step in path)
        return path

    secrets = properties.array(_PROPERTY, cleansed)
    data_field = "" if columns_are_flat else properties.text("ms.data.field")
    payload = cleansed(data_field) if data_field else ()
    for one in derived:
        # A source may also be a path from the top of the document, down into its rows.
        places = [_names(start + secret) for secret in secrets for start in ((), payload)]
        source = one.path and _names(cleansed(one.formula.source))
        if source and (one.name,) not in secrets and any(overlap(source, place) for place in places):
            if one.kind != "string":
                raise JobError(
                    f"ms.derived.fields: {one.name!r} is made from an encrypted field, and would show it in clear. "
                    f"List it in {_PROPERTY} too."
                )
            secrets.append((one.name,))
    return secrets


def _cleansed(name: str, rule: CleanseStep) -> str:
    return python_pattern(rule.pattern).sub(lambda _: rule.replacement, name)


def _names(path: Path) -> Path:
    return tuple(step.casefold() for step in path if isinstance(step, str))


def encrypt(properties: Properties, flow: Flow, variables: Variables, *, verified: bool) -> None:
    """A `verified` path that no row has is no misspelling: a map container leaves nulls out."""
    if not flow.secrets:
        return
    with about(_PROPERTY):
        paths = list(dict.fromkeys(format_path(_declared_path(flow, path)) for path in flow.secrets))
    if not (key_file := properties.text("encrypt.key.loc")):
        raise JobError(f"{_PROPERTY} needs encrypt.key.loc, the file whose first line is the password.")
    step = {
        "type": "encrypt",
        "fields": paths,
        "keyring": {"path": variables.located(key_file)},
        "codec": "enc_strong" if properties.flag("encrypt.use.strong.encryptor") else "enc_basic",
    }
    flow.steps.append(step | ({"optional": True} if verified else {}))


def verify(flow: Flow) -> bool:
    """Spell the paths as the extractor's schema does. Gives whether it vouches for them all.

    It does if it drops every other key, but not for the keys of a map, which it does not list.
    """
    if not flow.columns or flow.others != "drop":
        return False
    for index, path in enumerate(flow.secrets):
        if not (found := follow(flow.columns, path)):
            raise JobError(f"{_PROPERTY}: {format_path(path)!r} is not in ms.output.schema. Mend its name, or add it.")
        flow.secrets[index] = found[0]
    parents = (follow(flow.columns, path[:end]) for path in flow.secrets for end in range(1, len(path)))
    return not any(parent and parent[1].kind == "map" for parent in parents)


def _declared_path(flow: Flow, path: Path) -> Path:
    if not (found := follow(flow.columns, path)):
        return path
    path, leaf = found
    while leaf.kind in ("array", "map") and leaf.members:
        path, leaf = (*path, Wildcard.ITEM if leaf.kind == "array" else Wildcard.KEY), leaf.members[0]
    branches = {member.kind for member in leaf.members}
    if flow.typing and "string" not in (leaf.kind, *branches):
        raise JobError(f"{format_path(path)!r} has the type {leaf.kind}, but ciphertext is text. Declare it a string.")
    return path
