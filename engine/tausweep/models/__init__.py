"""This layer talks to providers, with limits, retries and prices. It knows no benchmark."""
