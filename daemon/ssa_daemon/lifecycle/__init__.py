"""Starting, reloading and giving up, and what systemd is told of them."""
