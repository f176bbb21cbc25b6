"""What the mock says as an agent, a customer, a judge, a retriever and a writer of tasks."""
