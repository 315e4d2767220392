"""Any other database, through the Python driver that its Airflow hook gives."""
