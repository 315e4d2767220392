left: {type: sql, conn_id: old_shop}
right: {type: sql, conn_id: new_shop}
tables:
  customers: {left: {rename: {mail: email}}}
