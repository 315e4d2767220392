"""Any database that has a JDBC driver, through a JVM in this process."""
