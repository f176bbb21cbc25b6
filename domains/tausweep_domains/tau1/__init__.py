"""τ-bench (2024), by Yao, Shinn, Razavi and Narasimhan: the retail and airline domains."""
