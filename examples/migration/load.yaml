source: {type: sql, conn_id: old_shop, table: "{{table}}"}
sink: {type: postgres, conn_id: new_shop, table: "{{table}}", mode: replace}
