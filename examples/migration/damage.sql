-- What can go wrong between a load and its sign-off, for PostgreSQL.

UPDATE customers SET is_active = false, email = upper(email), preferences = preferences - 'topics' WHERE id = 1;
UPDATE products SET price = round(price, 1);
UPDATE product_images SET image = substring(image FOR 4) WHERE sku = 'TEA-1' AND position = 1;
UPDATE orders SET status = 'open' WHERE id = 1002;
DELETE FROM order_lines WHERE order_id = 1003;
DELETE FROM orders WHERE id = 1003;
DELETE FROM payments WHERE order_id = 1002;
INSERT INTO stock VALUES (2, 'JAM-1', 999);
INSERT INTO page_views SELECT * FROM page_views WHERE page = '/jam';
