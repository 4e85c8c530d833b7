std = "lua51"
max_line_length = 120
files["src"] = { read_globals = { "redis", "KEYS", "ARGV", "cjson" } }
files["tests/bench"] = { globals = { "wrk", "init", "request", "done" } }
