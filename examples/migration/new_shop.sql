-- The new shop's empty tables, for PostgreSQL. The column customers.mail is now called email.

CREATE TYPE order_status AS ENUM ('open', 'paid', 'shipped');

CREATE TABLE countries (code char(2) PRIMARY KEY, name text NOT NULL);

CREATE TABLE customers (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name text NOT NULL,
  email text NOT NULL UNIQUE,
  is_active boolean NOT NULL,
  preferences jsonb,
  created_at timestamp NOT NULL
);

CREATE TABLE addresses (
  id serial PRIMARY KEY,
  customer_id bigint NOT NULL REFERENCES customers,
  country char(2) NOT NULL REFERENCES countries,
  street text NOT NULL,
  postcode text
);

CREATE TABLE categories (id serial PRIMARY KEY, parent_id integer REFERENCES categories, name text NOT NULL);

CREATE TABLE products (
  sku text PRIMARY KEY,
  category_id integer NOT NULL REFERENCES categories,
  name text NOT NULL,
  price numeric(10, 2) NOT NULL,
  weight_kg real,
  in_stock boolean NOT NULL,
  details jsonb
);

CREATE TABLE product_images (sku text REFERENCES products, position smallint, image bytea NOT NULL, PRIMARY KEY (sku, position));

CREATE TABLE warehouses (id smallint PRIMARY KEY, name text NOT NULL, opens_at time, opened_on date);

CREATE TABLE stock (
  warehouse_id smallint REFERENCES warehouses,
  sku text REFERENCES products,
  quantity integer NOT NULL,
  PRIMARY KEY (warehouse_id, sku)
);

CREATE TABLE orders (
  id bigserial PRIMARY KEY,
  customer_id bigint NOT NULL REFERENCES customers,
  status order_status NOT NULL,
  total numeric(12, 2) NOT NULL,
  placed_at timestamptz NOT NULL
);

CREATE TABLE order_lines (
  order_id bigint REFERENCES orders,
  line smallint,
  sku text NOT NULL REFERENCES products,
  quantity integer NOT NULL,
  PRIMARY KEY (order_id, line)
);

CREATE TABLE payments (id uuid PRIMARY KEY, order_id bigint NOT NULL REFERENCES orders, method text NOT NULL, amount numeric(12, 2) NOT NULL);

CREATE TABLE page_views (viewed_at timestamp NOT NULL, page text NOT NULL, customer_id bigint);
