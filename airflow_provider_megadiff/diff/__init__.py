"""Compare two tables: plan the columns, apply the rules, match the rows and explain the differences."""
