source: {type: sql, conn_id: old_shop, table: customers, rename: {mail: email}}
sink: {type: postgres, conn_id: new_shop, table: customers, mode: replace}
