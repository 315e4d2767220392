"""MySQL and MariaDB, read without Java."""
