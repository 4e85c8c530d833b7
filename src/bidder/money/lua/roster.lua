-- Who the instances are, and whether Redis has everything that they know.
--
-- A member's `mark` says that all it received before then is applied here. A replica or a snapshot is a
-- prefix of what happened, so its marks are true of it too, and say where each member must catch up from.
-- An epoch starts whenever something may be missing, and nothing is granted until all have caught up.

local me = call.member
-- A member that has called this recently is running.
local ALIVE = 2000
-- After an outage, members have this long to come back before their silence counts.
local RECONNECTION = 5000

local function start_epoch(state)
  state.epoch, state.open = call.nonce, false
  for _, member in pairs(state.members) do
    member.ready = false
  end
end

local function empty_state()
  redis.call('UNLINK', unpack(KEYS))
  for _, key in ipairs({ACCOUNTS, HOLDS, CHARGES, PAUSES, LIMITS, BASES}) do
    redis.call('HSET', key, '', '')
  end
  for _, key in ipairs({LAPSES, RETIREMENTS}) do
    redis.call('ZADD', key, '+inf', '')
  end
  local horizon = max(me.folded, floor((now - me.memory) / 1000) * 1000)
  return {members = {}, recall = call.nonce, lapsed = 0, horizon = horizon, time = 0, clock = 0, intact_until = 0}
end

-- On a clock that was set back, new holds would lapse at once. So time passes at half speed until it has caught up.
local function keep_time_from_going_back(state)
  local clock = now
  now = max(clock, state.time + floor(max(0, clock - state.clock) / 2))
  state.clock = clock
end

local function current_state()
  local state, replication = load_state(), replication_id()
  -- A state that old may lack notices that the ledger has since folded away.
  if not state or state.horizon < me.folded then
    state = empty_state()
  end
  keep_time_from_going_back(state)
  if state.replication ~= replication then
    start_epoch(state)
    state.replication, state.began, state.resumed = replication, now, now
    state.intact_until = state.intact_until or state.time
    for _, member in pairs(state.members) do
      member.seen = now
    end
  elseif now - state.time > ALIVE then
    state.resumed = now
  end
  state.time = now
  return state
end

-- Why the caller may not take part, if it may not.
local function objection(state)
  local known = state.members[me.id]
  if known and known.run ~= me.run and me.epoch == state.epoch then
    return 'twin'
  end
  local units = call.book.units
  if known and known.fingerprint == me.fingerprint and known.units == units then
    return nil
  end
  for id, member in pairs(state.members) do
    local is_running = id ~= me.id and member.fingerprint and not member.leaves and now - member.seen < ALIVE
    if is_running and member.fingerprint ~= me.fingerprint then
      return 'secret'
    elseif is_running and units and member.units and member.units ~= units then
      return 'units'
    end
  end
end

-- Redis has forgotten members that joined after what it kept, but their peers remember them.
local function recall_peers(state)
  if not state.intact_until or now - state.began >= me.silence then
    return
  end
  for _, peer in ipairs(me.peers) do
    local known = state.members[peer.id]
    local is_forgotten = peer.joined > state.intact_until and (not known or known.joined < peer.joined)
    if is_forgotten and (peer.leaves or math.huge) > now then
      local seen = min(state.began, (peer.leaves or math.huge) - me.silence)
      state.members[peer.id] = {joined = peer.joined, seen = seen, mark = known and known.mark or 0, stored = 0}
    end
  end
end

-- Gives the caller's record, and whether its ledger has yet to state its bases.
local function check_in(state)
  local member = state.members[me.id] or {mark = 0, stored = 0}
  state.members[me.id] = member
  if member.leaves or not member.joined then
    member.joined = now
  end
  member.run, member.fingerprint, member.ledger, member.seen = me.run, me.fingerprint, me.ledger, now
  member.units, member.leaves = call.book.units, nil
  if me.caught_up == state.epoch then
    member.ready, member.leaves = true, me.leaves
    -- Its clock may have run ahead of this one.
    member.mark, member.stored = max(member.mark, min(me.mark, now)), max(member.stored, min(me.stored, now))
  end
  -- An instance that starts to forward its rows brings none that are new.
  if not bases.get(me.ledger) and bases.get(me.id) then
    bases.set(me.ledger, true)
  end
  local lacks_bases = not bases.get(me.ledger)
  state.open = state.open and not lacks_bases
  return member, lacks_bases
end

local function drop_the_absent(state)
  local dropped = {}
  for id, member in pairs(state.members) do
    if member.leaves then
      state.members[id] = member.leaves >= state.lapsed and member or nil
    elseif now - member.seen > me.silence and now - state.resumed >= min(RECONNECTION, me.silence) then
      state.members[id], dropped[#dropped + 1] = nil, id
    end
  end
  -- What they forwarded without applying it is found when the others catch up.
  if #dropped > 0 then
    start_epoch(state)
  end
  return dropped
end

local function open_if_all_are_ready(state)
  for _, member in pairs(state.members) do
    if not member.ready and not member.leaves then
      return
    end
  end
  if now >= state.began + me.grace then
    state.open, state.intact_until = true, nil
    for _, member in pairs(state.members) do
      bases.set(member.ledger, true)
    end
  end
end

-- The time before which every member's notices are applied, and that before which they are also in the
-- database for good.
local function least_marks(state)
  local mark, stored = now, now
  for _, member in pairs(state.members) do
    if not member.leaves then
      mark, stored = min(mark, member.mark), min(stored, member.stored)
    end
  end
  return mark, stored
end
