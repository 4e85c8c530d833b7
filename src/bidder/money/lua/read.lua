-- Campaigns' accounts as a grant would find them. It writes nothing.

local state = load_state()
if not state or not state.open or state.replication ~= replication_id() then
  return 'null'
end
local list = {}
for index, terms in ipairs(call.terms) do
  local account = account_on(terms.campaign, day_of(now))
  local room, pace, line = allowance(terms, account)
  list[index] = {
    spent = account.spent, day_spent = account.day_spent, held = account.held, day = account.day,
    wins = account.wins, bills = account.bills, pace = line, obstacle = obstacle(terms, room, pace),
  }
end
return #list > 0 and cjson.encode(list) or '[]'
