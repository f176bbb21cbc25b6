"""The nightly job: run tonight's sweep into a history, and judge it."""
