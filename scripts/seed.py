"""Create the example DAGs' sample data and connections. It replaces tables, so use only throwaway servers."""

import argparse
import csv
import json
import os
from decimal import Decimal
from pathlib import Path
from typing import Any

import boto3
import psycopg

from airflow_provider_megadiff.crypto.keyring import keygen

DATA = Path(__file__).resolve().parents[1] / "dags" / "data"
AWS = {"aws_access_key_id": "local", "aws_secret_access_key": "not-a-real-secret", "region_name": "us-east-1"}

TABLES = """
drop table if exists customers, orders, products, shipment_events, shipments;
drop schema if exists shop cascade;
create schema shop;
create table customers (
    id bigint primary key, name text, email text, phone text, city text, postcode text,
    signed_up date, credit_limit numeric(9, 2), updated_at timestamptz
);
create table orders (
    id bigint primary key, status text, url text, customer jsonb, shipping jsonb, items jsonb,
    total numeric(12, 2), coupon text, updated_at timestamptz
);
create table products (sku text primary key, name text, price numeric(9, 2));

-- A shipment starts every half hour of the last 30 days, and moves on every 17 hours.
create table shipment_events as
select number as shipment_id,
       (array['booked', 'collected', 'in transit', 'delivered'])[stage + 1] as status,
       (array['road', 'rail', 'air'])[number % 3 + 1] as mode,
       (number % 997 / 40.0 + 0.2)::numeric(6, 3) as weight_kg,
       to_timestamp(number * 1800 + stage * 61200) as updated_at
from cast(extract(epoch from now()) / 1800 as bigint) as latest,
     generate_series(latest - 30 * 48, latest) as number,
     generate_series(0, 3) as stage;
"""


def documents() -> dict[str, tuple[str, list[dict[str, Any]]]]:
    """Return each DynamoDB table's key and items."""
    orders = json.loads((DATA / "orders.json").read_bytes(), parse_float=Decimal)
    products = {item["sku"]: item for order in orders for item in order["items"]}
    with (DATA / "customers.csv").open(encoding="utf-8", newline="") as file:
        customers = [
            {name: Decimal(cell) if name in ("id", "credit_limit") else cell for name, cell in row.items() if cell}
            for row in csv.DictReader(file)
        ]
    return {
        "customers": ("id", customers),
        "orders": ("id", orders),
        "products": ("sku", [{name: item[name] for name in ("sku", "name", "price")} for item in products.values()]),
    }


def single_table_items() -> list[dict[str, Any]]:
    """Return the customers and their orders as the items of one table, with a partition for each customer."""
    (_, customers), (_, orders) = documents()["customers"], documents()["orders"]
    profiles = [{"PK": f"CUSTOMER#{customer.pop('id')}", "SK": "PROFILE", **customer} for customer in customers]
    return profiles + [
        {"PK": f"CUSTOMER#{order.pop('customer')['id']}", "SK": f"ORDER#{order.pop('id')}", **order} for order in orders
    ]


def seed_aws(endpoint: str) -> None:
    """Create the S3 bucket and fill the DynamoDB tables."""
    boto3.client("s3", endpoint_url=endpoint, **AWS).create_bucket(Bucket="lake")
    dynamodb = boto3.resource("dynamodb", endpoint_url=endpoint, **AWS)
    existing = {table.name for table in dynamodb.tables.all()}
    tables = {name: ([key], items) for name, (key, items) in documents().items()}
    tables["shop"] = (["PK", "SK"], single_table_items())
    for name, (keys, items) in tables.items():
        if name not in existing:
            dynamodb.create_table(
                TableName=name,
                KeySchema=[{"AttributeName": key, "KeyType": "RANGE" if key == "SK" else "HASH"} for key in keys],
                AttributeDefinitions=[
                    {"AttributeName": key, "AttributeType": "N" if key == "id" else "S"} for key in keys
                ],
                BillingMode="PAY_PER_REQUEST",
            )
        with dynamodb.Table(name).batch_writer() as writer:
            for item in items:
                writer.put_item(item)


def seed_postgres(url: str) -> None:
    """Fill the tables with the same data as DynamoDB, except `orders`, which gets the drifted replica."""
    tables = {name: json.dumps(items, default=str) for name, (_, items) in documents().items()}
    tables["orders"] = f"[{','.join((DATA / 'orders_replica.jsonl').read_text('utf-8').splitlines())}]"
    with psycopg.connect(url) as database:
        database.execute(TABLES)
        for name, rows in tables.items():
            database.execute(f"insert into {name} select * from jsonb_populate_recordset(null::{name}, %s)", [rows])


def seed_airflow(postgres: str, endpoint: str) -> None:
    """Store the connections and a variable in Airflow's database, so that the UI lists them."""
    from airflow.models import Connection, Variable
    from airflow.utils.session import create_session
    from sqlalchemy import delete

    home = Path(os.environ["AIRFLOW_HOME"])
    keyring = home / "keyring.json"
    if not keyring.exists():
        keygen(keyring)
    aws_extra = json.dumps({"endpoint_url": endpoint, "region_name": AWS["region_name"]})
    connections = [
        Connection("warehouse", uri=postgres),
        Connection(
            "aws", "aws", login=AWS["aws_access_key_id"], password=AWS["aws_secret_access_key"], extra=aws_extra
        ),
        Connection("keyring", "megadiff_keyring", password=keyring.read_text()),
    ]
    with create_session() as session:
        session.execute(delete(Connection).where(Connection.conn_id.in_([new.conn_id for new in connections])))
        session.add_all(connections)
        Variable.set("demo_folder", os.fspath(home / "demo"), session=session)


def main() -> None:
    """Seed the servers that the options name."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", required=True, help="the URL of the database for the sample tables")
    parser.add_argument("--aws", required=True, help="the URL of a local S3 and DynamoDB")
    arguments = parser.parse_args()
    seed_aws(arguments.aws)
    seed_postgres(arguments.postgres)
    seed_airflow(arguments.postgres, arguments.aws)


if __name__ == "__main__":
    main()
