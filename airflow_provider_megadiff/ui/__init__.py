"""Reports and their history in the Airflow UI."""
