-- The old shop, for MariaDB.

-- Neither the client nor the database need default to the whole of Unicode.
SET NAMES utf8mb4;
ALTER DATABASE CHARACTER SET utf8mb4;

CREATE TABLE countries (code CHAR(2) PRIMARY KEY, name VARCHAR(60) NOT NULL);
INSERT INTO countries VALUES ('FR', 'France'), ('NO', 'Norway'), ('CI', 'Côte d''Ivoire');

CREATE TABLE customers (
  id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(80) NOT NULL,
  mail VARCHAR(120) NOT NULL UNIQUE,
  is_active TINYINT(1) NOT NULL,
  preferences JSON,
  created_at DATETIME NOT NULL
);
INSERT INTO customers VALUES
  (1, 'Élodie Patel', 'elodie@example.com', 1, '{"language": "fr", "topics": ["tea", "jam"]}', '2024-01-05 09:30:00'),
  (2, 'Bjørn O''Neill', 'bjorn@example.com', 0, '{"language": "no", "topics": []}', '2024-02-29 23:59:59'),
  (3, '陈美', 'mei@example.com', 1, NULL, '2024-03-31 02:30:00');

CREATE TABLE addresses (
  id INT AUTO_INCREMENT PRIMARY KEY,
  customer_id INT UNSIGNED NOT NULL REFERENCES customers (id),
  country CHAR(2) NOT NULL REFERENCES countries (code),
  street TEXT NOT NULL,
  postcode VARCHAR(10)
);
INSERT INTO addresses VALUES (1, 1, 'FR', '3 rue Lafayette', '01000'), (2, 2, 'NO', 'Storgata 1', '0155'), (3, 3, 'CI', 'BP 12', NULL);

CREATE TABLE categories (id INT AUTO_INCREMENT PRIMARY KEY, parent_id INT REFERENCES categories (id), name VARCHAR(40) NOT NULL);
INSERT INTO categories VALUES (1, NULL, 'Food'), (2, 1, 'Tea'), (3, 1, 'Jam');

CREATE TABLE products (
  sku VARCHAR(20) PRIMARY KEY,
  category_id INT NOT NULL REFERENCES categories (id),
  name VARCHAR(80) NOT NULL,
  price DECIMAL(10, 2) NOT NULL,
  weight_kg FLOAT,
  in_stock TINYINT(1) NOT NULL,
  details JSON
);
INSERT INTO products VALUES
  ('TEA-1', 2, 'Green tea 🍵', 4.95, 0.1, 1, '{"origin": "Uji", "steep": {"celsius": 70, "minutes": 1.5}}'),
  ('TEA-2', 2, 'Black tea', 3.50, 0.25, 0, '{"origin": "Assam", "steep": {"celsius": 95, "minutes": 4}}'),
  ('JAM-1', 3, 'Fig jam', 6.25, NULL, 1, NULL);

CREATE TABLE product_images (
  sku VARCHAR(20) REFERENCES products (sku),
  position TINYINT,
  image BLOB NOT NULL,
  PRIMARY KEY (sku, position)
);
INSERT INTO product_images VALUES ('TEA-1', 1, x'89504e470d0a1a0a0000'), ('TEA-1', 2, x'ffd8ffe000'), ('JAM-1', 1, x'');

CREATE TABLE warehouses (id SMALLINT PRIMARY KEY, name VARCHAR(40) NOT NULL, opens_at TIME, opened_on DATE);
INSERT INTO warehouses VALUES (1, 'Lyon', '07:30:00', '2019-04-01'), (2, 'Oslo', NULL, '2023-10-16');

CREATE TABLE stock (
  warehouse_id SMALLINT REFERENCES warehouses (id),
  sku VARCHAR(20) REFERENCES products (sku),
  quantity INT NOT NULL,
  PRIMARY KEY (warehouse_id, sku)
);
INSERT INTO stock VALUES (1, 'TEA-1', 120), (1, 'JAM-1', 8), (2, 'TEA-1', 35), (2, 'TEA-2', 0);

CREATE TABLE orders (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer_id INT UNSIGNED NOT NULL REFERENCES customers (id),
  status ENUM('open', 'paid', 'shipped') NOT NULL,
  total DECIMAL(12, 2) NOT NULL,
  placed_at TIMESTAMP(6) NOT NULL
);
INSERT INTO orders VALUES
  (1001, 1, 'shipped', 16.15, '2024-05-01 10:00:00.123456'),
  (1002, 2, 'paid', 3.50, '2024-05-01 18:45:10'),
  (1003, 3, 'open', 11.20, '2024-05-02 07:05:00.5');

CREATE TABLE order_lines (
  order_id BIGINT REFERENCES orders (id),
  line SMALLINT,
  sku VARCHAR(20) NOT NULL REFERENCES products (sku),
  quantity INT NOT NULL,
  PRIMARY KEY (order_id, line)
);
INSERT INTO order_lines VALUES (1001, 1, 'TEA-1', 2), (1001, 2, 'JAM-1', 1), (1002, 1, 'TEA-2', 1), (1003, 1, 'TEA-1', 1), (1003, 2, 'JAM-1', 1);

CREATE TABLE payments (
  id BINARY(16) PRIMARY KEY,
  order_id BIGINT NOT NULL REFERENCES orders (id),
  method ENUM('card', 'transfer') NOT NULL,
  amount DECIMAL(12, 2) NOT NULL
);
INSERT INTO payments VALUES (x'0f8fad5bd9cb469fa16570867728950e', 1001, 'card', 16.15), (x'7c9e6679742540de944be07fc1f90ae7', 1002, 'transfer', 3.50);

-- This table has no key, and one row twice.
CREATE TABLE page_views (viewed_at DATETIME NOT NULL, page VARCHAR(200) NOT NULL, customer_id INT UNSIGNED);
INSERT INTO page_views VALUES
  ('2024-05-01 09:58:00', '/tea', 1), ('2024-05-01 09:58:00', '/tea', 1), ('2024-05-01 18:40:00', '/', NULL), ('2024-05-02 07:00:00', '/jam', 3);
