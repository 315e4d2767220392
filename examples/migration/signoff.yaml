left: {type: sql, conn_id: old_shop}
right: {type: sql, conn_id: new_shop}
rules:
  - {path: is_active, as: boolean}
  - {path: in_stock, as: boolean}
tables:
  customers: {left: {rename: {mail: email}}}
  payments: {rules: [{path: id, as: uuid}]}
fail_on_structure: true
out: signoff
