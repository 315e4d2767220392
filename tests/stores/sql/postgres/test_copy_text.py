"""Generated values pass through COPY's text unchanged, as another driver reads them."""

from random import Random

import pyarrow as pa

from tests.support.reading import WITH_SERVERS

pytestmark = WITH_SERVERS

PIECES = [*"a\\\t\n\r\b\"'{}, é", "\\.", "\\N", "\\x", "NULL"]


def test_strings_and_bytes_arrive_whole_alone_and_in_arrays(warehouse):
    random = Random(1)
    texts = [None, *("".join(random.choices(PIECES, k=random.randrange(4))) for _ in range(999))]
    columns = {"id": range(len(texts)), "text": texts, "bytes": [own if own is None else own.encode() for own in texts]}
    for name in ("text", "bytes"):
        columns[f"{name}_list"] = [random.choices(columns[name][:50], k=random.randrange(3)) for _ in texts]
    warehouse.load(pa.table(columns).slice(3), verify=False)
    assert warehouse.rows() == list(zip(*columns.values(), strict=True))[3:]
