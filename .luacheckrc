std = "lua51"
max_line_length = 120
files["src"] = { read_globals = { "redis", "KEYS", "ARGV", "bit", "cjson", "cmsgpack", "struct" } }
files["tests/bench"] = { globals = { "wrk", "init", "request", "done" } }

-- The money scripts are joined from parts, in src/bidder/money/script.rs. These are the locals that each part leaves
-- to those after it.
local shares = {
  records = {
    "STATE", "ACCOUNTS", "HOLDS", "CHARGES", "PAUSES", "LIMITS", "BASES", "LAPSES", "RETIREMENTS",
    "accounts", "holds", "charges", "pauses", "limits", "bases", "call", "now", "floor", "min", "max",
    "load_state", "replication_id", "call_in_parts", "save", "unless_empty",
  },
  accounts = { "add", "account_on", "day_of", "midnight_before", "allowance", "obstacle" },
  entries = { "change_hold", "new_hold", "apply_entries" },
  roster = {
    "me", "current_state", "objection", "recall_peers", "check_in", "drop_the_absent", "open_if_all_are_ready",
    "least_marks",
  },
}

local function part(name, earlier_parts)
  local options = { read_globals = {}, ignore = {} }
  for _, earlier in ipairs(earlier_parts) do
    for _, shared in ipairs(shares[earlier]) do
      options.read_globals[#options.read_globals + 1] = shared
    end
  end
  -- A shared name need not be used in its own part.
  for index, shared in ipairs(shares[name] or {}) do
    options.ignore[index] = "[23]11/^" .. shared .. "$"
  end
  files["src/bidder/money/lua/" .. name .. ".lua"] = options
  return options
end

part("records", {})
part("accounts", { "records" })
part("entries", { "records", "accounts" })
-- Not `globals`: for a name that is in both lists, either may win.
table.insert(part("roster", { "records" }).ignore, "121/^now$")
part("sync", { "records", "accounts", "entries", "roster" })
part("replay", { "records", "entries" })
part("read", { "records", "accounts" })
part("arrival", { "records" })
