-- One page of catching up. It counts only in the epoch that it was read for.

local state = load_state()
if not state or state.epoch ~= call.epoch then
  return 'false'
end
apply_entries(state, call.entries)
save(state)
return 'true'
