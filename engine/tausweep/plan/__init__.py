"""The planner turns settings into setups and jobs, and decides what `resume` accepts."""
