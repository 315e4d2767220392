"""URL TABLE URL TABLE: reladiff's hashdiff of all the columns of two tables, through two connections of two threads."""

import json
import sys
from collections import Counter

from reladiff import connect, diff_tables
from reladiff.table_segment import TableSegment

tables = []
for url, name in (sys.argv[1:3], sys.argv[3:5]):
    database = connect(url, thread_count=2, shared=False)
    columns = tuple(column for column in database.query_table_schema((name,)) if column != "id")
    tables.append(TableSegment(database, (name,), ("id",), extra_columns=columns))
signs = Counter(sign for sign, _ in diff_tables(*tables, algorithm="hashdiff", max_threadpool_size=2))
print(json.dumps({"left_only": signs["-"], "right_only": signs["+"]}))
