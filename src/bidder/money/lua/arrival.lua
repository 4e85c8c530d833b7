-- Notices have reached PostgreSQL late. Unless their epoch has lasted, they may be missing here, and behind the
-- horizon they cannot be told from repeats. Then the only cure is a rebuild, which the next round starts.

local state = load_state()
local may_lack = state and state.epoch ~= call.epoch and call.due < state.horizon
if may_lack then
  redis.call('DEL', STATE)
end
return tostring(may_lack)
