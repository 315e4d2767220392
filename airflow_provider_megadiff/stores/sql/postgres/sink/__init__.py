"""The PostgreSQL sink. Tasks copy rows into staging tables, and one transaction publishes them."""
