"""Read DynamoDB tables and their exports."""
