"""URL URL TABLE...: reladiff's hashdiff of each table in turn, through two connections that stay open."""

import json
import sys
from collections import Counter

from reladiff import connect, diff_tables
from reladiff.table_segment import TableSegment

databases = [connect(url, thread_count=2, shared=False) for url in sys.argv[1:3]]
signs: Counter[str] = Counter()
for name in sys.argv[3:]:
    columns = tuple(column for column in databases[0].query_table_schema((name,)) if column != "id")
    tables = [TableSegment(database, (name,), ("id",), extra_columns=columns) for database in databases]
    signs.update(sign for sign, _ in diff_tables(*tables, algorithm="hashdiff", max_threadpool_size=2))
print(json.dumps({"left_only": signs["-"], "right_only": signs["+"]}))
