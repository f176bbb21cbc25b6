"""What people read: terminal tables, text formats and HTML pages."""
