collect_ignore = ["plugins", "programs"]
